{{- if not (regexMatch "^[a-z][a-z0-9-]{0,47}$" .Release.Name) }}
{{- fail "the release's name goes into a Service's: start it with a letter, and use no dots and at most 48 characters" }}
{{- end }}
{{- $jobs := .Values.jobs }}
{{- $settings := dict
  "store" (include "nasflow.store" .)
  "secret" (include "nasflow.secret" .)
  "gpu_resource" .Values.worker.gpuResource
  "worker" (dict "pod" (include "nasflow.workerPod" . | fromYaml) "changes" (.Values.worker.podTemplate | default dict))
  "controller" (dict "pod" (include "nasflow.controllerPod" . | fromYaml) "changes" (.Values.controller.podTemplate | default dict))
  "seconds" (dict
    "training" $jobs.trainingSeconds "queued" $jobs.queuedSeconds "starting" $jobs.startingSeconds
    "orphaned" $jobs.orphanedSeconds "kept" $jobs.keptSeconds)
-}}
# What the command line and the controller make their Jobs from.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "nasflow.labels" . | nindent 4 }}
    app.kubernetes.io/component: settings
data:
  settings.json: |
    {{- toPrettyJson $settings | nindent 4 }}
