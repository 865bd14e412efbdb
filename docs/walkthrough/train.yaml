apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: train
  annotations:
    raygate.dev/class: auto
    # Only the sandbox reads this. No container runs there, so the job would end at once.
    sandbox.raygate.dev/outcome: RUNNING
spec:
  entrypoint: python -c "import time; time.sleep(300)"
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    headGroupSpec:
      rayStartParams: {}
      template:
        spec:
          containers:
            - {name: ray, image: "rayproject/ray:2.52.0", resources: {limits: {cpu: "2", memory: 8Gi}}}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 4
        minReplicas: 4
        maxReplicas: 4
        rayStartParams: {}
        template:
          spec:
            tolerations: [{key: nvidia.com/gpu, operator: Exists}]
            containers:
              - {name: ray, image: "rayproject/ray:2.52.0", resources: {limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}}}
