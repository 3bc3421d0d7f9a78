{{- define "nasflow.labels" -}}
app.kubernetes.io/name: nasflow
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "nasflow.storeSelector" -}}
app.kubernetes.io/name: nasflow
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: store
{{- end }}

{{- define "nasflow.uiSelector" -}}
app.kubernetes.io/name: nasflow
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/component: ui
{{- end }}

{{- define "nasflow.secret" -}}
{{ .Values.store.existingSecret | default (printf "%s-s3" .Release.Name) }}
{{- end }}

{{- define "nasflow.store" -}}
{{ printf "s3://%s/%s" .Values.store.bucket (trimAll "/" .Values.store.prefix) | trimSuffix "/" }}
{{- end }}

{{- define "nasflow.controllerImage" -}}
{{ .Values.image.repository }}:{{ .Values.image.controllerTag | default (printf "%s-cpu" .Chart.AppVersion) }}
{{- end }}

{{- define "nasflow.workerImage" -}}
{{ .Values.image.repository }}:{{ .Values.image.workerTag | default (printf "%s-cuda" .Chart.AppVersion) }}
{{- end }}

{{/* A sidecar would keep a Job alive, and needs privileges that the restricted level forbids. */}}
{{- define "nasflow.noSidecars" -}}
sidecar.istio.io/inject: "false"
linkerd.io/inject: disabled
{{- end }}

{{- define "nasflow.podDefaults" -}}
enableServiceLinks: false
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "nasflow.containerDefaults" -}}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* A pod that runs the nasflow command. It takes the root context, and `account`, `image` and `resources`. */}}
{{- define "nasflow.pod" -}}
metadata:
  labels:
    app.kubernetes.io/name: nasflow
    app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
    sidecar.istio.io/inject: "false"
  annotations: {{- include "nasflow.noSidecars" .root | nindent 4 }}
spec:
  {{- include "nasflow.podDefaults" .root | nindent 2 }}
  restartPolicy: Never
  serviceAccountName: {{ .account | quote }}
  securityContext: {{ toJson .root.Values.podSecurityContext }}
  containers:
    - name: nasflow
      image: {{ .image | quote }}
      {{- include "nasflow.containerDefaults" .root | nindent 6 }}
      envFrom:
        - secretRef: {name: {{ include "nasflow.secret" .root | quote }}}
      resources: {{ toJson .resources }}
      volumeMounts:
        - {name: tmp, mountPath: /tmp}
  volumes:
    - {name: tmp, emptyDir: {}}
{{- end }}

{{- define "nasflow.controllerPod" -}}
{{- $account := printf "%s-controller" .Release.Name }}
{{- $image := include "nasflow.controllerImage" . }}
{{- $pod := include "nasflow.pod" (dict "root" . "account" $account "image" $image "resources" .Values.controller.resources) | fromYaml }}
{{- /* The policy is too small to gain from the node's many cores. */}}
{{- $_ := set (first $pod.spec.containers) "env" (list (dict "name" "OMP_NUM_THREADS" "value" "1")) }}
{{- toYaml $pod }}
{{- end }}

{{- define "nasflow.workerPod" -}}
{{- $worker := .Values.worker }}
{{- $limits := dict "cpu" (toString $worker.cpu) "memory" $worker.memory }}
{{- if $worker.gpus }}{{ $_ := set $limits $worker.gpuResource (toString $worker.gpus) }}{{ end }}
{{- $resources := dict "limits" $limits }}
{{- with $worker.ephemeralStorage }}{{ $_ := set $resources "requests" (dict "ephemeral-storage" .) }}{{ end }}
{{- $account := printf "%s-worker" .Release.Name }}
{{- $image := include "nasflow.workerImage" . }}
{{- $pod := include "nasflow.pod" (dict "root" . "account" $account "image" $image "resources" $resources) | fromYaml }}
{{- $_ := merge $pod.spec (dict "nodeSelector" $worker.nodeSelector "tolerations" $worker.tolerations) }}
{{- /* A container's own /dev/shm has 64 MB, which a user's DataLoader overruns. This one counts against `memory`. */}}
{{- $_ := set $pod.spec "volumes" (append $pod.spec.volumes (dict "name" "shared-memory" "emptyDir" (dict "medium" "Memory"))) }}
{{- $container := first $pod.spec.containers }}
{{- $_ := set $container "volumeMounts" (append $container.volumeMounts (dict "name" "shared-memory" "mountPath" "/dev/shm")) }}
{{- toYaml $pod }}
{{- end }}

{{/* The controller's pod with another command, and with the placement that its pod template gives it. */}}
{{- define "nasflow.hookPod" -}}
{{- $pod := include "nasflow.controllerPod" .root | fromYaml }}
{{- $_ := set (first $pod.spec.containers) "command" (concat (list "nasflow" "container") .command) }}
{{- $placement := pick ((.root.Values.controller.podTemplate).spec | default dict) "nodeSelector" "tolerations" "affinity" }}
{{- $_ = merge $pod.spec $placement }}
{{- toYaml $pod }}
{{- end }}
