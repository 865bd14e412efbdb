apiVersion: v2
name: raygate
description: Holds a Ray cluster until there is room for all of it
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
keywords: [ray, kuberay, cluster-autoscaler, karpenter, gpu]
