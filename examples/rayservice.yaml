# Edit the image: the old cluster serves until the new one has room beside it. For a full pool, see upgrade.yaml.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: chat
  annotations:
    raygate.dev/class: auto
spec:
  serveConfigV2: |
    applications:
      - name: chat
        import_path: chat:app
  rayClusterConfig:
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
        replicas: 3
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
