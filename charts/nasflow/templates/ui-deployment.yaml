{{- if (.Values.ui).enabled }}
{{- $ui := .Values.ui }}
{{- $name := printf "%s-ui" .Release.Name }}
{{- $service := printf "%s.%s" $name .Release.Namespace }}
{{- $command := list "nasflow" "ui" (include "nasflow.store" .) "--host=0.0.0.0" "--port=8765" "--wait-for-store" }}
{{- range concat (list $name $service (printf "%s.svc" $service) (printf "%s.svc.cluster.local" $service)) $ui.allowedHosts }}
{{- $command = append $command (printf "--allow-host=%s" .) }}
{{- end }}
{{- $image := include "nasflow.controllerImage" . }}
{{- $pod := include "nasflow.pod" (dict "root" . "account" $name "image" $image "resources" $ui.resources) | fromYaml }}
{{- $_ := merge $pod.metadata.labels (include "nasflow.uiSelector" . | fromYaml) }}
{{- $_ = mergeOverwrite $pod.spec (dict "restartPolicy" "Always" "nodeSelector" $ui.nodeSelector "tolerations" $ui.tolerations) }}
{{- /* The port opens once the store has answered. A later outage is shown on the pages, so it restarts nothing. */}}
{{- $_ = merge (first $pod.spec.containers) (dict
  "command" $command
  "env" (list (dict "name" "OMP_NUM_THREADS" "value" "1"))
  "ports" (list (dict "name" "http" "containerPort" 8765))
  "readinessProbe" (dict "tcpSocket" (dict "port" "http") "periodSeconds" 5)) }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-ui
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nasflow.labels" . | nindent 4 }}
spec:
  replicas: 1
  selector:
    matchLabels: {{- include "nasflow.uiSelector" . | nindent 6 }}
  template: {{- toYaml $pod | nindent 4 }}
{{- end }}
