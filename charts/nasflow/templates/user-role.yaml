# All that a person needs for `submit`, `status` and `cancel`. The chart binds it to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ .Release.Name }}-user
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nasflow.labels" . | nindent 4 }}
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, delete, get, list]
  - apiGroups: [""]
    resources: [configmaps, events, pods, pods/log, services]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [create, get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ include "nasflow.secret" . | quote }}]
    verbs: [get]
