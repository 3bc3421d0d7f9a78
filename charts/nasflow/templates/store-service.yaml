{{- if .Values.store.bundled.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-s3
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nasflow.labels" . | nindent 4 }}
spec:
  selector: {{- include "nasflow.storeSelector" . | nindent 4 }}
  ports:
    - {name: http, port: 8333, targetPort: s3}
{{- end }}
