# Health checks for Argo CD. Merge these keys into its ConfigMap argocd-cm.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
  namespace: argocd
data:
  resource.customizations.health.ray.io_RayCluster: &health |
    local blocked = {
      CannotRun = true, ClassNotAllowed = true, CrdMissing = true, Exhausted = true, InvalidOptIn = true,
      InvalidSpec = true, LimitExceeded = true, NoDomain = true, NoUsableClass = true, PolicyMissing = true,
      PolicyNotAllowed = true, RequestApiMissing = true, Unsupported = true, UpgradeStalled = true, VolumeMissing = true, WriteRefused = true,
    }
    local ends = {Complete = "Healthy", Failed = "Degraded", ValidationFailed = "Degraded", Suspended = "Suspended"}
    -- Each of raygate's conditions, with the status that it has while pods wait.
    local waiting = {{"CapacityGranted", "False"}, {"PodsPlaced", "False"}, {"ScaleUpPending", "True"}}

    local status = obj.status or {}
    local job = status.jobDeploymentStatus or ""
    if ends[job] then
      return {status = ends[job], message = status.message or job}
    end

    local conditions = {}
    for _, condition in ipairs((status.rayClusterStatus or status).conditions or {}) do
      conditions[condition.type] = condition
    end
    local health
    for _, wait in ipairs(waiting) do
      local condition = conditions[wait[1]]
      if condition and condition.status == wait[2] then
        local message = condition.reason .. ": " .. condition.message
        if blocked[condition.reason] then
          return {status = "Degraded", message = message}
        end
        health = health or {status = condition.reason == "Suspended" and "Suspended" or "Progressing", message = message}
      end
    end
    if health then
      return health
    end
    if status.state == "suspended" then
      return {status = "Suspended", message = "It is suspended."}
    end
    if status.state == "ready" or job == "Running" or (conditions.Ready or {}).status == "True" then
      return {status = "Healthy", message = "It runs."}
    end
    return {status = "Progressing", message = "KubeRay does not call it ready yet."}
  resource.customizations.health.ray.io_RayJob: *health
  resource.customizations.health.ray.io_RayService: *health
