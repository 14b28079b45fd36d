# Part of each of two cards, the best linked pair.
apiVersion: v1
kind: Pod
metadata:
  name: pair
  annotations:
    hami.io/gpu-scheduler-policy: topology-aware
spec:
  containers:
    - name: app
      image: debian:12-slim
      command: [tranche, load]
      resources:
        limits:
          nvidia.com/gpu: 2
          nvidia.com/gpumem: 4000  # on each
