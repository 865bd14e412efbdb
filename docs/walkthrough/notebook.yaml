apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: notebook
  annotations:
    raygate.dev/class: auto
spec:
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        containers:
          - {name: ray, image: "rayproject/ray:2.52.0", resources: {limits: {cpu: "2", memory: 8Gi}}}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 6
      minReplicas: 6
      maxReplicas: 6
      rayStartParams: {}
      template:
        spec:
          tolerations: [{key: nvidia.com/gpu, operator: Exists}]
          containers:
            - {name: ray, image: "rayproject/ray:2.52.0", resources: {limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}}}
