image:
  # Where you pushed `make images` to, such as registry.example.com/nasflow. No image is published.
  repository: localhost/nasflow
  # The controller's tag; by default the chart's appVersion with -cpu.
  controllerTag: ""
  # The children's tag; by default the chart's appVersion with -cuda.
  workerTag: ""
  # The pull policy of every pod of the release.
  pullPolicy: IfNotPresent
  # Names of Secrets for private registries.
  pullSecrets: []

store:
  # Searches are kept under s3://BUCKET/PREFIX. With an existing server the bucket must exist.
  bucket: nasflow
  prefix: runs
  # A Secret of yours, whose keys become every pod's environment: AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and
  # as needed AWS_ENDPOINT_URL, AWS_REGION and NASFLOW_S3_CA. If empty, the chart makes RELEASE-s3.
  existingSecret: ""

  bundled:
    # Run SeaweedFS on a volume. Turn it off to use an existing S3 or MinIO server.
    enabled: true
    # SeaweedFS's image. CRI-O needs the registry in the name.
    image: docker.io/chrislusf/seaweedfs:4.18
    # The size and class of the volume, which `helm uninstall` keeps. An empty class means the cluster's default.
    size: 20Gi
    storageClass: ""
    # An existing PersistentVolumeClaim to use instead of the chart's claim.
    existingClaim: ""
    # Let other pods reach only the server's S3 port.
    networkPolicy: true
    # The resources and placement of the server's pod.
    resources:
      requests: {cpu: 100m, memory: 512Mi}
      limits: {memory: 4Gi}
    nodeSelector: {}
    tolerations: []

  # An existing server that pods reach with no keys. For a server that needs keys, use existingSecret.
  workloadIdentity:
    # Exchange each pod's projected token for credentials. Annotate the accounts below with the role.
    enabled: false
    # The server's S3 and STS endpoints and its region. Leave them empty for AWS itself.
    endpoint: ""
    stsEndpoint: ""
    region: ""
    # A private certificate authority, as PEM text: --set-file store.workloadIdentity.ca=ca.pem
    ca: ""

worker:
  # GPUs for each child, and their resource name in Kubernetes. With 0, children train on the CPU.
  gpus: 1
  gpuResource: nvidia.com/gpu
  # Each child's request and limit. The trainer takes its thread count from the CPU limit.
  cpu: "2"
  memory: 8Gi
  # Each child's request for its node's disk, where it keeps the data that it has downloaded. Make it empty if a
  # Kueue queue does not cover ephemeral-storage, and set the controller's request below to null.
  ephemeralStorage: 5Gi
  # Where children may run.
  nodeSelector: {}
  tolerations: []
  # Merged into each child's pod template: labels, priority class, affinity, volumes. The container is `nasflow`.
  podTemplate: {}

controller:
  # The resources of the controller's pod, and of the pod that prepares data.
  # Preparing photos takes about 1Gi of memory, and more than the prepared data's size on the node's disk. Arrays are
  # read into memory whole, and an archive or an s3:// source is first copied to that disk.
  resources:
    requests: {cpu: 100m, memory: 1Gi, ephemeral-storage: 5Gi}
    limits: {memory: 4Gi}
  # Merged into the templates of both pods.
  podTemplate: {}

jobs:
  # The longest that one training may run. A training that runs longer is a failed trial.
  trainingSeconds: 259200
  # How much longer a child's Job may exist, waiting for a node. After that, the Job is created again.
  queuedSeconds: 604800
  # How long a fault such as a wrong image may keep every child from running before the search stops.
  startingSeconds: 120
  # A child exits once its controller has been silent for this long.
  orphanedSeconds: 900
  # The time to live of a Job that has ended with no controller to delete it.
  keptSeconds: 3600

ui:
  # Run `nasflow ui` on the release's store, behind the Service RELEASE-ui. It is read-only, but it has no login.
  enabled: false
  # The names that browsers use for it, such as an Ingress's, besides localhost and the Service's own names.
  allowedHosts: []
  networkPolicy:
    # Let only the peers below reach it. `kubectl port-forward` works either way.
    enabled: true
    # NetworkPolicy peers, such as your ingress controller: [{namespaceSelector: {matchLabels: {team: ingress}}}]
    from: []
  # The resources and placement of its pod, which keeps every search's trials in memory.
  resources:
    requests: {cpu: 50m, memory: 256Mi}
    limits: {memory: 2Gi}
  nodeSelector: {}
  tolerations: []

serviceAccount:
  # Annotations for the service accounts of the controller, the children and the ui, such as eks.amazonaws.com/role-arn.
  annotations: {}

# Every pod's security context. With each container's fixed settings, it meets the restricted Pod Security level.
# OpenShift assigns its own ids, so set runAsUser and runAsGroup to null there.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile: {type: RuntimeDefault}

kfp:
  # The accounts that KFP's tasks run as, which get the controller's role: pipeline-runner, or default-editor.
  serviceAccounts: []
  upload:
    # Upload the compiled pipelines on each install and upgrade. `nasflow submit` does not need them.
    enabled: false
    # The address at which pods reach KFP's API.
    host: http://ml-pipeline.kubeflow.svc:8888
    # In multi-user Kubeflow: upload into this namespace, as the first account above, with a projected token.
    multiUser: false
