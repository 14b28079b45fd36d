# For the kube-scheduler that runs beside tranche-scheduler, in one pod. docs/kubernetes.md gives the
# reasons.
apiVersion: kubescheduler.config.k8s.io/v1
kind: KubeSchedulerConfiguration
leaderElection:
  leaderElect: true
  resourceNamespace: kube-system
  resourceName: tranche
clientConnection:
  qps: 500
  burst: 1000
percentageOfNodesToScore: 100
extenders:
  - urlPrefix: http://127.0.0.1:9396
    filterVerb: filter
    prioritizeVerb: prioritize
    preemptVerb: preempt
    bindVerb: bind
    weight: 1
    nodeCacheCapable: true
    httpTimeout: 30s
profiles:
  - schedulerName: tranche
    plugins: &plugins
      score:
        disabled:
          - name: NodeResourcesFit
          - name: NodeResourcesBalancedAllocation
          - name: ImageLocality
    pluginConfig: &pluginConfig
      - name: NodeResourcesFit
        args:
          ignoredResources:
            - nvidia.com/gpumem
            - nvidia.com/gpumem-percentage
            - nvidia.com/gpucores
            - nvidia.com/priority
            - tencent.com/vcuda-core
            - tencent.com/vcuda-memory
      - name: PodTopologySpread
        args:
          defaultingType: List
  - schedulerName: hami-scheduler
    plugins: *plugins
    pluginConfig: *pluginConfig
