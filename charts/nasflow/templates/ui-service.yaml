{{- if (.Values.ui).enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-ui
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nasflow.labels" . | nindent 4 }}
spec:
  selector: {{- include "nasflow.uiSelector" . | nindent 4 }}
  ports:
    - {name: http, port: 8765, targetPort: http}
{{- end }}
