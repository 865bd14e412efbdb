# Health checks for Flux 2.5 or later. Add healthCheckExprs to the Kustomization that applies your Ray objects.
# An object that is neither failed nor current is in progress.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: ray-workloads
spec:
  wait: true
  healthCheckExprs:
    - apiVersion: ray.io/v1
      kind: RayCluster
      failed: &blocked >-
        status.?jobDeploymentStatus.orValue('') in ['Failed', 'ValidationFailed']
        || status.?rayClusterStatus.orValue(status).?conditions.orValue([]).exists(c,
        c.type in ['CapacityGranted', 'PodsPlaced', 'ScaleUpPending'] && c.reason in [
        'CannotRun', 'ClassNotAllowed', 'CrdMissing', 'Exhausted', 'InvalidOptIn', 'InvalidSpec', 'LimitExceeded', 'NoDomain',
        'NoUsableClass', 'PolicyMissing', 'PolicyNotAllowed', 'RequestApiMissing', 'Unsupported', 'UpgradeStalled', 'VolumeMissing', 'WriteRefused'])
      current: status.?state.orValue('') == 'ready' || (status.?state.orValue('') == 'suspended'
        && status.conditions.all(c, c.type != 'CapacityGranted' || c.reason == 'Suspended'))
    - apiVersion: ray.io/v1
      kind: RayJob
      failed: *blocked
      current: status.?jobDeploymentStatus.orValue('') in ['Running', 'Complete', 'Suspended']
    - apiVersion: ray.io/v1
      kind: RayService
      failed: *blocked
      current: >-
        status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True')
        && !status.conditions.exists(c, c.type == 'CapacityGranted' && c.status == 'False')
