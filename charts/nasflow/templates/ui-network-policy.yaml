{{- if and (.Values.ui).enabled .Values.ui.networkPolicy.enabled }}
# The ui has no login, so without this policy every pod could read the searches without the store's keys.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-ui
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nasflow.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "nasflow.uiSelector" . | nindent 6 }}
  policyTypes: [Ingress]
  {{- /* A rule with an empty list of peers would allow everyone. */}}
  {{- with .Values.ui.networkPolicy.from }}
  ingress:
    - from: {{ toJson . }}
      ports:
        - {port: 8765}
  {{- else }}
  ingress: []
  {{- end }}
{{- end }}
