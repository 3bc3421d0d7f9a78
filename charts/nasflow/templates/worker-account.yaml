apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-worker
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nasflow.labels" . | nindent 4 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
# A child has no role, and needs no token.
automountServiceAccountToken: false
