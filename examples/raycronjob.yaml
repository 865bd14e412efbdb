# Every run is held. KubeRay needs its RayCronJob feature gate for this kind.
apiVersion: ray.io/v1
kind: RayCronJob
metadata:
  name: nightly
  annotations:
    raygate.dev/class: auto
spec:
  schedule: "0 2 * * *"
  jobTemplate:
    entrypoint: python -c "import ray; ray.init(); print(ray.cluster_resources())"
    shutdownAfterJobFinishes: true
    # Held runs pile up unless each has a limit.
    activeDeadlineSeconds: 43200
    rayClusterSpec:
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
          replicas: 2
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
