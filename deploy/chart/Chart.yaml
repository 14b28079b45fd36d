apiVersion: v2
name: tranche
description: Many pods on one NVIDIA GPU, each with the memory and the time that it was promised
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.18.0-0"
keywords: [gpu, nvidia, cuda, scheduler, device-plugin]
