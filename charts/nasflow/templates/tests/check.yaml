{{- $pod := include "nasflow.hookPod" (dict "root" . "command" (list "check" .Release.Name)) | fromYaml }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-check
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $pod.metadata.labels | nindent 4 }}
  annotations:
    {{- toYaml $pod.metadata.annotations | nindent 4 }}
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec: {{- toYaml $pod.spec | nindent 2 }}
