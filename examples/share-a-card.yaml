# Two pods that fill one card's time between them. The command tranche is in every GPU container, and
# "tranche load" prints what it gets: kubectl logs small
apiVersion: v1
kind: Pod
metadata:
  name: small
spec:
  containers:
    - name: app
      image: debian:12-slim
      command: [tranche, load, --hold, 1Gi]
      resources:
        limits:
          nvidia.com/gpumem: 3000  # MiB
          nvidia.com/gpucores: 30  # percent of the card's time
---
apiVersion: v1
kind: Pod
metadata:
  name: large
spec:
  containers:
    - name: app
      image: debian:12-slim
      command: [tranche, load, --hold, 6Gi]
      resources:
        limits:
          nvidia.com/gpumem: 8000
          nvidia.com/gpucores: 70
