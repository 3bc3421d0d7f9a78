{{- if and .Values.store.bundled.enabled .Values.store.bundled.networkPolicy }}
# SeaweedFS serves gRPC beside S3, on the same address.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ .Release.Name }}-s3
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nasflow.labels" . | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "nasflow.storeSelector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - {port: 8333}
{{- end }}
