{{- if (.Values.ui).enabled }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-ui
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nasflow.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
# The ui reads only the store, so it has no role and needs no token.
automountServiceAccountToken: false
{{- end }}
