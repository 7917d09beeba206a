# Three nodes, for Kubernetes 1.30 or later. Set `image` to your build of deploy/docker/Dockerfile, then:
#   kubectl create secret generic latchkey \
#     --from-literal=secrets=$(openssl rand -hex 24) --from-literal=tokens=$(openssl rand -hex 24)
#   kubectl apply -f deploy/kubernetes/latchkey.yaml
#   kubectl rollout status statefulset/latchkey
# To serve etcd's API on port 2379, delete every "#etcd " mark below.
apiVersion: v1
kind: ConfigMap
metadata:
  name: latchkey
data:
  latchkey.yaml: |
    node:
      data_dir: /var/lib/latchkey
    http:
      listen: ":7001"
      plaintext: true
    peer:
      listen: ":7101"
    gossip:
      listen: ":7201"
    cluster:
      # Delete this line before you scale up, so that new pods cannot found a cluster.
      size: 3
      # These may resolve late. A node asks again until they do.
      join:
        - latchkey-0.latchkey-peers:7201
        - latchkey-1.latchkey-peers:7201
        - latchkey-2.latchkey-peers:7201
    lock:
      strategy: central # An edit takes effect without a restart.
    log:
      format: json
---
# Names each pod. No pod is ready before it has found the others, so the names
# must not wait for readiness.
apiVersion: v1
kind: Service
metadata:
  name: latchkey-peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: latchkey}
  ports:
    - {name: peer, port: 7101}
    - {name: gossip, port: 7201}
    - {name: gossip-udp, port: 7201, protocol: UDP}
---
# For clients. It leads only to pods that are ready.
apiVersion: v1
kind: Service
metadata:
  name: latchkey
spec:
  selector: {app.kubernetes.io/name: latchkey}
  ports:
    - {name: http, port: 7001}
    #etcd - {name: etcd, port: 2379}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: latchkey
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: latchkey}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: latchkey
spec:
  serviceName: latchkey-peers
  replicas: 3
  # Founding takes all three, so the second cannot wait for the first to be ready.
  # Updates still go one pod at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: {app.kubernetes.io/name: latchkey}
  template:
    metadata:
      labels: {app.kubernetes.io/name: latchkey}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      terminationGracePeriodSeconds: 20 # The preStop delay, and 15 s for the node to stop.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          # Two pods on one machine would take the majority down with it.
          # Remove this to try Latchkey on fewer than three machines.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app.kubernetes.io/name: latchkey}
      containers:
        - name: latchkey
          image: latchkey:v1.0.0
          args: [serve, --config, /etc/latchkey/latchkey.yaml]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            # latchkey-0 is node 1.
            - {name: LATCHKEY_NODE_ID_FROM, value: "$(POD_NAME)"}
            # When a pod starts, its own name may be missing, or lead to its last
            # address. So nodes announce their IP. The brackets suit IPv4 and IPv6.
            - {name: LATCHKEY_PEER_ADVERTISE, value: "[$(POD_IP)]:7101"}
            - {name: LATCHKEY_GOSSIP_ADVERTISE, value: "[$(POD_IP)]:7201"}
            # A name, which a certificate can bear.
            - {name: LATCHKEY_HTTP_ADVERTISE, value: "$(POD_NAME).latchkey-peers:7001"}
            #etcd - {name: LATCHKEY_ETCD_ADVERTISE, value: "$(POD_NAME).latchkey-peers:2379"}
            #etcd - {name: LATCHKEY_ETCD_LISTEN, value: ":2379"}
            - name: LATCHKEY_CLUSTER_SECRETS
              valueFrom: {secretKeyRef: {name: latchkey, key: secrets}}
            - name: LATCHKEY_AUTH_TOKENS
              valueFrom: {secretKeyRef: {name: latchkey, key: tokens}}
            - {name: GOMEMLIMIT, value: 1GiB}
          ports:
            - {name: http, containerPort: 7001}
            - {name: peer, containerPort: 7101}
            - {name: gossip, containerPort: 7201}
            - {name: gossip-udp, containerPort: 7201, protocol: UDP}
            #etcd - {name: etcd, containerPort: 2379}
          lifecycle:
            # The node serves on until the Service has stopped sending it clients.
            # The kubelet does the sleeping, since the image has no program that could.
            preStop:
              sleep: {seconds: 5}
          # With http.tls, add `scheme: HTTPS` to each probe.
          startupProbe: # A node checks all its data before it answers.
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe: # Not /readyz: a restart does not bring a majority back.
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe: # An election is over long before three probes fail.
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            failureThreshold: 3
          resources:
            # No CPU limit: a throttled node misses heartbeats, and holds up every write.
            requests: {cpu: "1", memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/latchkey}
            # The whole directory, since a subPath never sees an edit.
            - {name: config, mountPath: /etc/latchkey, readOnly: true}
      volumes:
        - name: config
          configMap: {name: latchkey}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 40Gi}
