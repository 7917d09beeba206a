{{- /* What a node's pod shares with the pod that restores. Each takes the chart's root. */}}

{{- define "latchkey.pod" -}}
automountServiceAccountToken: false
enableServiceLinks: false
{{- with .Values.serviceAccountName }}
serviceAccountName: {{ quote . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets: {{- toYaml . | nindent 2 }}
{{- end }}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "latchkey.container" -}}
name: latchkey
image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- with .Values.backup.envSecret }}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{- end }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: data, mountPath: /var/lib/latchkey}
  - {name: tmp, mountPath: /tmp}
  - {name: config, mountPath: /etc/latchkey, readOnly: true}
  {{- if .Values.backup.claim }}
  - {name: archive, mountPath: /var/lib/archive}
  {{- end }}
{{- end }}

{{- define "latchkey.volumes" -}}
- {name: tmp, emptyDir: {}}
- name: config
  projected:
    defaultMode: 288 # 0440
    sources:
      - configMap: {name: {{ include "latchkey.name" . }}}
      - secret:
          name: {{ include "latchkey.secret" . | quote }}
      {{- if ne .Values.tls.source "none" }}
      - secret:
          name: {{ include "latchkey.tlsSecret" . | quote }}
      {{- end }}
      {{- with .Values.tls.clientCASecret }}
      - secret:
          name: {{ quote . }}
          items: [{key: ca.crt, path: client-ca.crt}]
      {{- end }}
{{- with .Values.backup.claim }}
- name: archive
  persistentVolumeClaim: {claimName: {{ quote . }}}
{{- end }}
{{- end }}

{{- /* These two take the values of the voters or of the followers. */}}

{{- define "latchkey.placement" -}}
{{- range $key, $value := pick . "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ dict $key $value | toYaml }}
{{- end }}
{{- end }}
{{- end }}

{{- define "latchkey.claim" -}}
accessModes: [ReadWriteOnce]
{{- with .storage.className }}
storageClassName: {{ quote . }}
{{- end }}
resources:
  requests: {storage: {{ .storage.size }}}
{{- end }}
