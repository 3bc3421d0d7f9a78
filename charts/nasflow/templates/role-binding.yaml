apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ .Release.Name }}-controller
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nasflow.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ .Release.Name }}-controller
subjects:
  {{- range prepend .Values.kfp.serviceAccounts (printf "%s-controller" .Release.Name) }}
  - kind: ServiceAccount
    name: {{ . | quote }}
    namespace: {{ $.Release.Namespace | quote }}
  {{- end }}
