# A quarter of a card's memory, and never more than a fifth of its time, even when it is idle.
apiVersion: v1
kind: Pod
metadata:
  name: capped
spec:
  containers:
    - name: app
      image: debian:12-slim
      command: [tranche, load]
      env:
        - {name: GPU_CORE_UTILIZATION_POLICY, value: force}
      resources:
        limits:
          nvidia.com/gpumem-percentage: 25
          nvidia.com/gpucores: 20
