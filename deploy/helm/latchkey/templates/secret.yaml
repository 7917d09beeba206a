{{- if not .Values.existingSecret }}
{{- $name := include "latchkey.name" . }}
{{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "latchkey.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep} # It outlives the release, as the volumes do.
data:
  {{- range list "cluster.secret" "admin.token" "metrics.token" }}
  {{ . }}: {{ get $data . | default (randAlphaNum 48 | b64enc) }}
  {{- end }}
{{- end }}
