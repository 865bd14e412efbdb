# A CPU head and four GPU workers that start together or not at all.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: train
  annotations:
    raygate.dev/class: auto
spec:
  rayVersion: "2.52.0"
  headGroupSpec:
    rayStartParams: {}
    template:
      spec:
        nodeSelector: {pool: cpu}
        containers:
          - name: ray-head
            image: rayproject/ray:2.52.0
            resources:
              limits: {cpu: "2", memory: 8Gi}
  workerGroupSpecs:
    - groupName: gpu
      replicas: 4
      minReplicas: 0
      maxReplicas: 8
      rayStartParams: {}
      template:
        spec:
          nodeSelector: {pool: gpu}
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: ray-worker
              image: rayproject/ray:2.52.0-gpu
              resources:
                limits: {cpu: "6", memory: 24Gi, nvidia.com/gpu: "1"}
