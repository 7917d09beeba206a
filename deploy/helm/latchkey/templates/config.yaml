{{- $config := dict "paths_from_config" true
      "node" (dict "data_dir" "/var/lib/latchkey")
      "http" (dict "listen" ":7001") "peer" (dict "listen" ":7101") "gossip" (dict "listen" ":7201")
      "cluster" (dict "secrets_file" "cluster.secret") }}

{{- if eq .Values.tls.source "none" }}
{{- $_ := set $config.http "plaintext" true }}
{{- else }}
{{- $_ := set $config.http "tls" (dict "cert_file" "tls.crt" "key_file" "tls.key") }}
{{- if .Values.tls.clientCASecret }}
{{- $_ := set $config.http.tls "client_ca_file" "client-ca.crt" }}
{{- end }}
{{- end }}

{{- if .Values.etcd.enabled }}
{{- $_ := set $config "etcd" (dict "listen" ":2379") }}
{{- end }}

{{- $tokens := list (dict "name" "admin" "token_file" "admin.token") }}
{{- if .Values.serviceMonitor.enabled }}
{{- $tokens = append $tokens (dict "name" "metrics" "token_file" "metrics.token" "grants" (list (dict "prefix" .Values.serviceMonitor.prefix "read_only" true))) }}
{{- end }}
{{- $_ := set $config "auth" (dict "tokens" (concat $tokens .Values.tokens)) }}

{{- with .Values.backup }}
{{- if and .to .claim }}
{{- fail "backup.to and backup.claim are both set; the archive has one place" }}
{{- end }}
{{- if or .to .claim }}
{{- if not (or .recipients .plaintext) }}
{{- fail "the archive needs backup.recipients, which are public keys from age-keygen, or else backup.plaintext" }}
{{- end }}
{{- $_ := set $config "backup" (dict "to" (.to | default "/var/lib/archive") "keep" .keep "recipients" .recipients "plaintext" .plaintext) }}
{{- end }}
{{- end -}}

apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "latchkey.name" . }}
  labels: {{- include "latchkey.labels" . | nindent 4 }}
data:
  latchkey.yaml: |
    {{- mergeOverwrite $config .Values.config | toYaml | nindent 4 }}
