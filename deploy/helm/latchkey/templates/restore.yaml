{{- if .Values.restoring }}
{{- $name := include "latchkey.name" . }}
# The claim that the first voter will take over.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-{{ $name }}-0
  labels: {app.kubernetes.io/name: {{ $name }}}
  annotations: {helm.sh/resource-policy: keep}
spec: {{- include "latchkey.claim" .Values.voters | nindent 2 }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}-restore
  labels: {{- include "latchkey.labels" . | nindent 4 }}
spec:
  {{- include "latchkey.pod" . | nindent 2 }}
  {{- with include "latchkey.placement" .Values.voters }}{{ indent 2 . }}{{ end }}
  containers:
    - {{ include "latchkey.container" . | indent 6 | trim }}
      # The image has no program that sleeps, so an empty node on loopback keeps the pod open for `kubectl exec`.
      args: [serve, --node.data_dir, /tmp/idle]
      resources: {{- toYaml .Values.voters.resources | nindent 8 }}
  volumes: {{- include "latchkey.volumes" . | nindent 4 }}
    - name: data
      persistentVolumeClaim: {claimName: data-{{ $name }}-0}
{{- end }}
