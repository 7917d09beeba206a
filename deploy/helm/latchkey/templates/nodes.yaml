{{- $cluster := include "latchkey.name" . }}
{{- $domain := printf "$(POD_NAMESPACE).svc.%s" .Values.clusterDomain }}
{{- $secure := ne .Values.tls.source "none" }}
{{- $scheme := $secure | ternary "HTTPS" "HTTP" }}
{{- $join := list }}
{{- range until (int .Values.voters.replicas) }}
{{- $join = append $join (printf "%s-%d.%s-peers.%s:7201" $cluster . $cluster $domain) }}
{{- end }}

{{- range $role := list "voters" "followers" }}
{{- $set := get $.Values $role }}
{{- $votes := eq $role "voters" }}
{{- $name := $votes | ternary $cluster (printf "%s-follower" $cluster) }}
{{- if $set.replicas }}
---
# Names each pod. No pod is ready before it has found the others, so the names must not wait for that.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-peers
  labels: {{- include "latchkey.labels" $ | nindent 4 }}
    app.kubernetes.io/component: peers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {name: http, port: 7001}
    - {name: peer, port: 7101}
    - {name: gossip, port: 7201}
    - {name: gossip-udp, port: 7201, protocol: UDP}
    {{- if $.Values.etcd.enabled }}
    - {name: etcd, port: 2379}
    {{- end }}
---
# For clients. It leads only to pods that are ready.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  labels: {{- include "latchkey.labels" $ | nindent 4 }}
spec:
  selector: {app.kubernetes.io/name: {{ $name }}}
  ports:
    - {name: http, port: 7001}
    {{- if $.Values.etcd.enabled }}
    - {name: etcd, port: 2379}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}
  labels: {{- include "latchkey.labels" $ | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "latchkey.labels" $ | nindent 4 }}
spec:
  serviceName: {{ $name }}-peers
  replicas: {{ $.Values.restoring | ternary 0 $set.replicas }}
  # No voter is ready alone, so none can wait for another to be.
  podManagementPolicy: Parallel
  {{- if $votes }}
  # A rolling update ignores the disruption budget, and would delete a voter while another is down.
  # deploy/kubernetes/restart evicts them in turn.
  updateStrategy: {type: OnDelete}
  {{- else }}
  ordinals: {start: 100} # Their ids begin at 101.
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: {{ $name }}}
  template:
    metadata:
      labels: {{- include "latchkey.labels" $ | nindent 8 }}
        app.kubernetes.io/name: {{ $name }}
      annotations:
        cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes: tmp
        {{- with $set.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "latchkey.pod" $ | nindent 6 }}
      {{- with include "latchkey.placement" $set }}{{ indent 6 . }}{{ end }}
      terminationGracePeriodSeconds: 20 # The preStop delay, and 15 s for the node to stop.
      {{- with $set.apart }}
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: {{ quote . }}
              labelSelector:
                matchLabels: {app.kubernetes.io/name: {{ $name }}}
      {{- end }}
      containers:
        - {{ include "latchkey.container" $ | indent 10 | trim }}
          args: [serve, --config, /etc/latchkey/latchkey.yaml]
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
            - {name: POD_HOST, value: "$(POD_NAME).{{ $name }}-peers.{{ $domain }}"}
            - {name: LATCHKEY_NODE_ID_FROM, value: "$(POD_NAME)"} # The ordinal plus one.
            {{- if $votes }}
            # Pods that are added later are fewer than this, so they cannot found a second cluster.
            - {name: LATCHKEY_CLUSTER_SIZE, value: "{{ $set.replicas }}"}
            {{- else }}
            - {name: LATCHKEY_NODE_ROLE, value: follower}
            {{- end }}
            - name: LATCHKEY_CLUSTER_JOIN
              value: {{ join "," $join }}
            # At a pod's start its name may still lead to its last address. The brackets suit IPv4 and IPv6.
            - {name: LATCHKEY_PEER_ADVERTISE, value: "[$(POD_IP)]:7101"}
            - {name: LATCHKEY_GOSSIP_ADVERTISE, value: "[$(POD_IP)]:7201"}
            # Clients switch to these, from any namespace.
            - {name: LATCHKEY_HTTP_ADVERTISE, value: "$(POD_HOST):7001"}
            {{- if $.Values.etcd.enabled }}
            - {name: LATCHKEY_ETCD_ADVERTISE, value: "$(POD_HOST):2379"}
            {{- end }}
            - {name: GOMEMLIMIT, value: {{ $set.heap }}}
            # For commands under `kubectl exec`.
            - {name: LATCHKEY_ENDPOINTS, value: "$(POD_HOST):7001"}
            {{- if $secure }}
            - {name: LATCHKEY_CA_FILE, value: /etc/latchkey/ca.crt}
            {{- end }}
            - name: LATCHKEY_TOKEN
              valueFrom: {secretKeyRef: {name: {{ include "latchkey.secret" $ | quote }}, key: admin.token}}
          ports:
            - {name: http, containerPort: 7001}
            {{- if $.Values.etcd.enabled }}
            - {name: etcd, containerPort: 2379}
            {{- end }}
          lifecycle:
            preStop: # The node serves on until the Service has stopped sending it clients.
              sleep: {seconds: 5}
          startupProbe: # A node checks all its data before it answers.
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe: # Not /readyz: a restart does not bring a majority back.
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe: # An election is over long before three probes fail.
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            failureThreshold: 3
          resources: {{- toYaml $set.resources | nindent 12 }}
      volumes: {{- include "latchkey.volumes" $ | nindent 8 }}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {{- include "latchkey.claim" $set | nindent 8 }}
{{- end }}
{{- end }}
