{{- if .Values.serviceMonitor.enabled }}
{{- $name := include "latchkey.name" . }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  labels: {{- include "latchkey.labels" . | nindent 4 }}
    {{- with .Values.serviceMonitor.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  jobLabel: app.kubernetes.io/part-of # The alerts take voters and followers to be one job.
  selector:
    matchLabels: {{- include "latchkey.labels" . | nindent 6 }}
      app.kubernetes.io/component: peers
  endpoints:
    - port: http
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: {name: {{ include "latchkey.secret" . | quote }}, key: metrics.token}
      {{- if ne .Values.tls.source "none" }}
      scheme: https
      tlsConfig:
        serverName: {{ $name }}.{{ .Release.Namespace }}.svc
        ca:
          secret: {name: {{ include "latchkey.tlsSecret" . | quote }}, key: ca.crt}
      {{- end }}
      relabelings:
        - {sourceLabels: [__meta_kubernetes_pod_name], targetLabel: instance}
{{- end }}
