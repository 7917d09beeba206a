# Generated from the Helm chart; do not edit. Three nodes with TLS and etcd's API, for Kubernetes 1.30 or later.
# Set `image` to your build of deploy/docker/Dockerfile. Then, for the namespace default:
#   latchkey init --dir cluster --hosts latchkey.default.svc --names '*.latchkey-peers.default.svc.cluster.local'
#   from=cluster/latchkey.default.svc
#   kubectl create secret generic latchkey --from-file=$from/cluster.secret --from-file=$from/admin.token
#   kubectl create secret generic latchkey-tls --from-file=tls.crt=$from/cert.pem --from-file=tls.key=$from/key.pem --from-file=ca.crt=$from/ca.pem
#   kubectl apply -f deploy/kubernetes/latchkey.yaml
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: latchkey
  labels:
    app.kubernetes.io/part-of: latchkey
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: latchkey}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: latchkey
  labels:
    app.kubernetes.io/part-of: latchkey
data:
  latchkey.yaml: |
    auth:
      tokens:
      - name: admin
        token_file: admin.token
    cluster:
      secrets_file: cluster.secret
    etcd:
      listen: :2379
    gossip:
      listen: :7201
    http:
      listen: :7001
      tls:
        cert_file: tls.crt
        key_file: tls.key
    log:
      format: json
    node:
      data_dir: /var/lib/latchkey
    paths_from_config: true
    peer:
      listen: :7101
---
# Names each pod. No pod is ready before it has found the others, so the names must not wait for that.
apiVersion: v1
kind: Service
metadata:
  name: latchkey-peers
  labels:
    app.kubernetes.io/part-of: latchkey
    app.kubernetes.io/component: peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: latchkey}
  ports:
    - {name: http, port: 7001}
    - {name: peer, port: 7101}
    - {name: gossip, port: 7201}
    - {name: gossip-udp, port: 7201, protocol: UDP}
    - {name: etcd, port: 2379}
---
# For clients. It leads only to pods that are ready.
apiVersion: v1
kind: Service
metadata:
  name: latchkey
  labels:
    app.kubernetes.io/part-of: latchkey
spec:
  selector: {app.kubernetes.io/name: latchkey}
  ports:
    - {name: http, port: 7001}
    - {name: etcd, port: 2379}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: latchkey
  labels:
    app.kubernetes.io/part-of: latchkey
spec:
  serviceName: latchkey-peers
  replicas: 3
  # No voter is ready alone, so none can wait for another to be.
  podManagementPolicy: Parallel
  # A rolling update ignores the disruption budget, and would delete a voter while another is down.
  # deploy/kubernetes/restart evicts them in turn.
  updateStrategy: {type: OnDelete}
  selector:
    matchLabels: {app.kubernetes.io/name: latchkey}
  template:
    metadata:
      labels:
        app.kubernetes.io/part-of: latchkey
        app.kubernetes.io/name: latchkey
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      terminationGracePeriodSeconds: 20 # The preStop delay, and 15 s for the node to stop.
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: "kubernetes.io/hostname"
              labelSelector:
                matchLabels: {app.kubernetes.io/name: latchkey}
      containers:
        - name: latchkey
          image: "latchkey:v1.0.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/latchkey}
            - {name: tmp, mountPath: /tmp}
            - {name: config, mountPath: /etc/latchkey, readOnly: true}
          args: [serve, --config, /etc/latchkey/latchkey.yaml]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: POD_HOST, value: "$(POD_NAME).latchkey-peers.$(POD_NAMESPACE).svc.cluster.local"}
            - {name: LATCHKEY_NODE_ID_FROM, value: "$(POD_NAME)"} # The ordinal plus one.
            # Pods that are added later are fewer than this, so they cannot found a second cluster.
            - {name: LATCHKEY_CLUSTER_SIZE, value: "3"}
            - name: LATCHKEY_CLUSTER_JOIN
              value: latchkey-0.latchkey-peers.$(POD_NAMESPACE).svc.cluster.local:7201,latchkey-1.latchkey-peers.$(POD_NAMESPACE).svc.cluster.local:7201,latchkey-2.latchkey-peers.$(POD_NAMESPACE).svc.cluster.local:7201
            # At a pod's start its name may still lead to its last address. The brackets suit IPv4 and IPv6.
            - {name: LATCHKEY_PEER_ADVERTISE, value: "[$(POD_IP)]:7101"}
            - {name: LATCHKEY_GOSSIP_ADVERTISE, value: "[$(POD_IP)]:7201"}
            # Clients switch to these, from any namespace.
            - {name: LATCHKEY_HTTP_ADVERTISE, value: "$(POD_HOST):7001"}
            - {name: LATCHKEY_ETCD_ADVERTISE, value: "$(POD_HOST):2379"}
            - {name: GOMEMLIMIT, value: 1GiB}
            # For commands under `kubectl exec`.
            - {name: LATCHKEY_ENDPOINTS, value: "$(POD_HOST):7001"}
            - {name: LATCHKEY_CA_FILE, value: /etc/latchkey/ca.crt}
            - name: LATCHKEY_TOKEN
              valueFrom: {secretKeyRef: {name: "latchkey", key: admin.token}}
          ports:
            - {name: http, containerPort: 7001}
            - {name: etcd, containerPort: 2379}
          lifecycle:
            preStop: # The node serves on until the Service has stopped sending it clients.
              sleep: {seconds: 5}
          startupProbe: # A node checks all its data before it answers.
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe: # Not /readyz: a restart does not bring a majority back.
            httpGet: {path: /healthz, port: http, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe: # An election is over long before three probes fail.
            httpGet: {path: /readyz, port: http, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 3
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: "1"
              memory: 2Gi
      volumes:
        - {name: tmp, emptyDir: {}}
        - name: config
          projected:
            defaultMode: 288 # 0440
            sources:
              - configMap: {name: latchkey}
              - secret:
                  name: "latchkey"
              - secret:
                  name: "latchkey-tls"
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 40Gi}
