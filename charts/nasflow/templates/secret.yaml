{{- $store := .Values.store }}
{{- $identity := $store.workloadIdentity }}
{{- if and $store.bundled.enabled $identity.enabled }}
{{- fail "store.workloadIdentity is for an existing server: set store.bundled.enabled=false" }}
{{- end }}
{{- if and $store.existingSecret $identity.enabled }}
{{- fail "set either store.existingSecret or store.workloadIdentity.enabled" }}
{{- end }}
{{- if not (or $store.bundled.enabled $store.existingSecret $identity.enabled) }}
{{- fail "an existing server needs store.existingSecret or store.workloadIdentity.enabled" }}
{{- end }}
{{- if not $store.existingSecret }}
{{- $name := include "nasflow.secret" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nasflow.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
data:
  {{- if $store.bundled.enabled }}
  {{- /* Running pods hold the keys, so an upgrade must not draw new ones. */}}
  {{- $kept := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
  AWS_ACCESS_KEY_ID: {{ $kept.AWS_ACCESS_KEY_ID | default (randAlphaNum 20 | b64enc) | quote }}
  AWS_SECRET_ACCESS_KEY: {{ $kept.AWS_SECRET_ACCESS_KEY | default (randAlphaNum 40 | b64enc) | quote }}
  AWS_ENDPOINT_URL: {{ printf "http://%s-s3.%s.svc:8333" .Release.Name .Release.Namespace | b64enc | quote }}
  AWS_REGION: {{ b64enc "us-east-1" }}
  {{- else }}
  NASFLOW_S3_IDENTITY: {{ b64enc "workload" }}
  {{- $optional := dict "AWS_ENDPOINT_URL" $identity.endpoint "AWS_ENDPOINT_URL_STS" $identity.stsEndpoint "AWS_REGION" $identity.region "NASFLOW_S3_CA" $identity.ca }}
  {{- range $key, $value := $optional }}
  {{- if $value }}
  {{ $key }}: {{ b64enc $value | quote }}
  {{- end }}
  {{- end }}
  {{- end }}
{{- end }}
