# PyTorch sees a card of 4096 MiB. It needs a real card.
apiVersion: batch/v1
kind: Job
metadata:
  name: pytorch
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: app
          image: pytorch/pytorch:2.5.1-cuda12.4-cudnn9-runtime
          command: [python, -c, "import torch; print(torch.cuda.mem_get_info()[1] >> 20, 'MiB')"]
          resources:
            limits:
              nvidia.com/gpumem: 4096
              nvidia.com/gpucores: 50
