{{- $name := include "latchkey.name" . }}
{{- $names := include "latchkey.dnsNames" . | fromJsonArray }}
{{- $addresses := list "127.0.0.1" }}
{{- range .Values.tls.names }}
{{- if regexMatch "^[0-9.]+$|:" . }}
{{- $addresses = append $addresses . }}
{{- else }}
{{- $names = append $names . }}
{{- end }}
{{- end }}
{{- if and .Values.tls.clientCASecret (eq .Values.tls.source "none") }}
{{- fail "tls.clientCASecret is set, but without TLS no client can show a certificate; choose another tls.source" }}
{{- end }}

{{- if eq .Values.tls.source "chart" }}
{{- $authority := "" }}
{{- with (lookup "v1" "Secret" .Release.Namespace (printf "%s-ca" $name)).data }}
{{- $authority = buildCustomCert (get . "tls.crt") (get . "tls.key") }}
{{- else }}
{{- $authority = genCA (printf "%s authority" $name) 7300 }}
{{- end }}
{{- $pair := genSignedCert $name $addresses $names 730 $authority }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-ca
  labels: {{- include "latchkey.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep} # Clients trust it. No pod mounts its key.
type: kubernetes.io/tls
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $authority.Cert }}
  tls.key: {{ b64enc $authority.Key }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "latchkey.tlsSecret" . | quote }}
  labels: {{- include "latchkey.labels" . | nindent 4 }}
type: kubernetes.io/tls
data:
  ca.crt: {{ b64enc $authority.Cert }}
  tls.crt: {{ b64enc $pair.Cert }}
  tls.key: {{ b64enc $pair.Key }}

{{- else if eq .Values.tls.source "cert-manager" }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ $name }}
  labels: {{- include "latchkey.labels" . | nindent 4 }}
spec:
  secretName: {{ include "latchkey.tlsSecret" . | quote }}
  issuerRef: {{- toYaml .Values.tls.issuerRef | nindent 4 }}
  commonName: {{ $name }}
  dnsNames: {{- toYaml $names | nindent 4 }}
  ipAddresses: {{- toYaml $addresses | nindent 4 }}
  usages: [digital signature, server auth]
  privateKey: {algorithm: ECDSA}
{{- end }}
