# In gpu-manager's words. It needs the chart's gpuManager=true.
apiVersion: v1
kind: Pod
metadata:
  name: vcuda
  annotations:
    tencent.com/vcuda-core-limit: "50"
spec:
  containers:
    - name: app
      image: debian:12-slim
      command: [tranche, load]
      resources:
        limits:
          tencent.com/vcuda-core: 30
          tencent.com/vcuda-memory: 16  # units of 256 MiB
