{{- define "latchkey.name" -}}
{{ contains "latchkey" .Release.Name | ternary .Release.Name (printf "%s-latchkey" .Release.Name) | trunc 40 | trimSuffix "-" }}
{{- end }}

{{- define "latchkey.labels" -}}
app.kubernetes.io/part-of: {{ include "latchkey.name" . }}
{{- end }}

{{- define "latchkey.secret" -}}
{{ .Values.existingSecret | default (include "latchkey.name" .) }}
{{- end }}

{{- define "latchkey.tlsSecret" -}}
{{ .Values.tls.secretName | default (printf "%s-tls" (include "latchkey.name" .)) }}
{{- end }}

{{- /* The certificate's DNS names: those of the Services and of every pod, and one for a forwarded port. */}}
{{- define "latchkey.dnsNames" -}}
{{- $name := include "latchkey.name" . }}
{{- $names := list }}
{{- range $set := list $name (printf "%s-follower" $name) }}
{{- $svc := printf "%s.%s.svc" $set $.Release.Namespace }}
{{- $names = concat $names (list $set (trimSuffix ".svc" $svc) $svc (printf "%s.%s" $svc $.Values.clusterDomain)) }}
{{- $names = append $names (printf "*.%s-peers.%s.svc.%s" $set $.Release.Namespace $.Values.clusterDomain) }}
{{- end }}
{{- append $names "localhost" | toJson }}
{{- end }}
