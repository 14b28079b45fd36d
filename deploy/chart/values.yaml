# Where HAMi has a setting, it has HAMi's name here. docs/configuration.md lists those of HAMi's that
# are taken too, have no effect, or are refused.

image:
  repository: localhost/tranche
  tag: ""  # The chart's appVersion.
  pullPolicy: IfNotPresent

# Runs on every node, with simulated cards.
simulate: false
# Runs beside a live HAMi, on chosen nodes and namespaces. See docs/migration.md.
coexist: false
# Also offers gpu-manager's resources and metrics.
gpuManager: false
# Adds HAMi's metric names of up to 2.8.
legacyMetrics: false

global:
  imageRegistry: ""  # Replaces the registry of both images.
  imagePullSecrets: []
  labels: {}
  annotations: {}

resourceName: nvidia.com/gpu
resourceMem: nvidia.com/gpumem
resourceMemPercentage: nvidia.com/gpumem-percentage
resourceCores: nvidia.com/gpucores
resourcePriority: nvidia.com/priority

# What the webhook writes in pods. The scheduler also answers to tranche and hami-scheduler.
schedulerName: tranche

scheduler:
  replicas: 2
  defaultSchedulerPolicy:
    nodeSchedulerPolicy: pack
    gpuSchedulerPolicy: pack
  overwriteEnv: false
  forceOverwriteDefaultScheduler: true
  metricsBindAddress: ":9395"
  # Users other than our own accounts who may write a booking on a pod.
  trustedUsers: []
  nodeName: ""
  nodeSelector: {}
  tolerations: []
  podAnnotations: {}
  extender:
    resources:
      requests: {cpu: 50m, memory: 64Mi}
    extraArgs: []
  kubeScheduler:
    image:
      registry: registry.k8s.io
      repository: kube-scheduler
      tag: ""  # The cluster's version.
      pullPolicy: IfNotPresent
    resources:
      requests: {cpu: 50m, memory: 64Mi}
    extraNewArgs: []
  admissionWebhook:
    enabled: true
    # Fail from Kubernetes 1.28, where only GPU pods reach the webhook; Ignore before.
    failurePolicy: ""
    reinvocationPolicy: IfNeeded
    whitelistNamespaces: []  # Skipped.
    namespaceSelector: {}
    objectSelector: {}
    customURL: {enabled: false, host: 127.0.0.1, port: 31998, path: /webhook}
  certManager:
    enabled: false
  # The Service hami-scheduler.
  service: {type: NodePort, httpPort: 443, schedulerPort: 31998, monitorPort: 31993}

devicePlugin:
  enabled: true
  # The agent runs on nodes with these labels and gpu=on, which `gpu: null` drops; and on those
  # labelled tranche.dev/node=on.
  nvidiaNodeSelector: {}
  injection: auto
  runtimeSocket: /run/containerd/containerd.sock
  nvidiaDriverRoot: ""  # Found.
  pluginPath: /var/lib/kubelet/device-plugins
  stateDir: /var/lib/tranche
  observeOnly: false
  allowPodOverrides: false
  evictViolators: false
  deviceSplitCount: 10
  deviceMemoryScaling: 1
  deviceCoreScaling: 1
  preConfiguredDeviceMemory: 0
  nodeConfiguration:
    config: '{"nodeconfig": []}'
    externalConfigName: ""
  runtimeClassName: ""
  createRuntimeClass: false
  hostNetwork: false
  tolerations: []
  podAnnotations: {}
  updateStrategy: {}
  resources:
    requests: {cpu: 10m, memory: 50Mi}
  extraArgs: []
  # The Service hami-device-plugin-monitor.
  service: {type: NodePort, httpPort: 31992}

devices:
  nvidia:
    gpuCorePolicy: default
    libCudaLogLevel: 2

device-config:
  # HAMi's device-config.yaml, whole. It replaces the values above that it covers.
  content: ""

# ServiceMonitors and alerts, for the Prometheus Operator.
prometheus:
  enabled: false
  labels: {}

# A ConfigMap with the dashboard, for Grafana's sidecar.
grafana:
  enabled: false
