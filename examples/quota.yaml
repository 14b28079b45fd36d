# The namespace may book 12000 MiB and one card's time in all. Its pod has a third of that.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: gpu
spec:
  hard:
    limits.nvidia.com/gpumem: 12000
    limits.nvidia.com/gpucores: 100
---
apiVersion: v1
kind: Pod
metadata:
  name: within-quota
spec:
  containers:
    - name: app
      image: debian:12-slim
      command: [tranche, load]
      resources:
        limits:
          nvidia.com/gpumem: 4000
          nvidia.com/gpucores: 33
