{{- $bundled := .Values.store.bundled }}
{{- if $bundled.enabled }}
# A Deployment would start a second server on the volume while the first is still stopping.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}-s3
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "nasflow.labels" . | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ .Release.Name }}-s3
  # Otherwise a pod that never gets ready, as with a wrong image, would block the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "nasflow.storeSelector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "nasflow.storeSelector" . | nindent 8 }}
        sidecar.istio.io/inject: "false"
      annotations: {{- include "nasflow.noSidecars" . | nindent 8 }}
    spec:
      {{- include "nasflow.podDefaults" . | nindent 6 }}
      automountServiceAccountToken: false
      {{- $volume := dict "fsGroupChangePolicy" "OnRootMismatch" }}
      {{- with .Values.podSecurityContext.runAsGroup }}{{ $_ := set $volume "fsGroup" . }}{{ end }}
      securityContext: {{ mergeOverwrite $volume .Values.podSecurityContext | toJson }}
      nodeSelector: {{ toJson $bundled.nodeSelector }}
      tolerations: {{ toJson $bundled.tolerations }}
      containers:
        - name: seaweedfs
          image: {{ $bundled.image | quote }}
          {{- include "nasflow.containerDefaults" . | nindent 10 }}
          command: [weed, -logtostderr=true, server]
          args:
            - -dir=/data
            # Its other services ask for no credentials, so only S3 may be reached from outside the pod.
            - -ip=127.0.0.1
            - -ip.bind=127.0.0.1
            - -s3
            - -s3.ip.bind=0.0.0.0
            - -s3.port.iceberg=0
            # Without it, versions before 4.21 redirect their clients to themselves, and may then spin on a whole core.
            - -master.port.grpc=19333
            - -master.telemetry=false
            # Small volumes, as many as fit: the default's first seven would claim 210 GB.
            - -master.volumeSizeLimitMB=64
            - -volume.max=0
            - -volume.preStopSeconds=0
          # With these two it refuses every request that is not signed with them.
          env:
            {{- range list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" }}
            - name: {{ . }}
              valueFrom:
                secretKeyRef: {name: {{ include "nasflow.secret" $ | quote }}, key: {{ . }}}
            {{- end }}
          ports:
            - {name: s3, containerPort: 8333}
          # It also makes the bucket, so that the pod is never ready without it.
          startupProbe:
            exec:
              command:
                - sh
                - -c
                - |
                  weed_shell() { echo "$1" | timeout 10 weed shell -master=127.0.0.1:9333; }
                  has_bucket() { weed_shell s3.bucket.list | grep -q " $0[[:space:]]"; }
                  wget -q -O /dev/null http://127.0.0.1:8333/status || exit 1
                  has_bucket || { weed_shell "s3.bucket.create -name $0"; has_bucket; }
                - {{ .Values.store.bucket | quote }}
            periodSeconds: 2
            timeoutSeconds: 35
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /status, port: s3}
            timeoutSeconds: 10
          resources: {{ toJson $bundled.resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim:
            claimName: {{ $bundled.existingClaim | default (printf "%s-s3" .Release.Name) | quote }}
        - {name: tmp, emptyDir: {}}
{{- end }}
