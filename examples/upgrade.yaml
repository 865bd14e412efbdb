# A service on three of its pool's four nodes of eight GPUs. Edit the image: two old workers make way for the new cluster.
apiVersion: raygate.dev/v1alpha1
kind: CapacityPolicy
metadata:
  name: roll
spec:
  classes:
    - name: auto
  maxUnavailable: 2
  # The time from the first eviction until the new cluster serves. It includes loading the model.
  scheduleTimeout: 30m
---
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: llm
  annotations:
    raygate.dev/policy: roll
spec:
  serveConfigV2: |
    applications:
      - name: llm
        import_path: llm:app
        deployments:
          - name: Model
            num_replicas: 3
            ray_actor_options: {num_gpus: 8}
  rayClusterConfig:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          nodeSelector: {pool: cpu}
          containers:
            - name: ray-head
              image: rayproject/ray:2.61.0
              resources:
                limits: {cpu: "2", memory: 8Gi}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 3
        minReplicas: 0
        maxReplicas: 3
        rayStartParams: {}
        template:
          spec:
            nodeSelector: {pool: gpu}
            tolerations:
              - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
            terminationGracePeriodSeconds: 60
            containers:
              - name: ray-worker
                image: rayproject/ray:2.61.0-gpu
                env:
                  # An evicted worker has this long to finish its requests.
                  - {name: RAY_GRACEFUL_SHUTDOWN_DRAIN_TIMEOUT_S, value: "50"}
                resources:
                  limits: {cpu: "48", memory: 192Gi, nvidia.com/gpu: "8"}
