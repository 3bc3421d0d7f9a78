{{- $upload := .Values.kfp.upload }}
{{- if $upload.enabled }}
{{- $command := list "upload" $upload.host }}
{{- if $upload.multiUser }}
{{- $command = concat $command (list "--namespace" .Release.Namespace "--token" "@/var/run/kfp/token") }}
{{- end }}
{{- $pod := include "nasflow.hookPod" (dict "root" . "command" $command) | fromYaml }}
{{- $container := first $pod.spec.containers }}
{{- $_ := unset $container "envFrom" }}
{{- $_ = set $pod.spec "automountServiceAccountToken" false }}
{{- if $upload.multiUser }}
{{- $account := first .Values.kfp.serviceAccounts | required "kfp.upload.multiUser needs kfp.serviceAccounts" }}
{{- $token := dict "serviceAccountToken" (dict "path" "token" "audience" "pipelines.kubeflow.org") }}
{{- $_ = set $pod.spec "serviceAccountName" $account }}
{{- $_ = set $pod.spec "volumes" (append $pod.spec.volumes (dict "name" "kfp" "projected" (dict "sources" (list $token)))) }}
{{- $_ = set $container "volumeMounts" (append $container.volumeMounts (dict "name" "kfp" "mountPath" "/var/run/kfp")) }}
{{- end }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-upload
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nasflow.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: post-install,post-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  activeDeadlineSeconds: 600
  ttlSecondsAfterFinished: {{ int .Values.jobs.keptSeconds }}
  template: {{- toYaml $pod | nindent 4 }}
{{- end }}
