image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: raygate
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:0a1b... It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Every replica serves the webhooks, and one leads.
replicas: 2
resources:
  requests: {cpu: 50m, memory: 64Mi}
nodeSelector: {}
tolerations: []
affinity: {}
# Empty spreads the replicas over nodes and zones where that is possible.
topologySpreadConstraints: []
priorityClassName: ""
podDisruptionBudget:
  enabled: true

# For an API server that cannot reach pod addresses, as on EKS with another CNI. Each replica then needs its own
# node with both ports free, and the namespace must allow host networking.
hostNetwork: false
ports: {webhook: 9443, metrics: 8080}

# Labels of every object but the CRDs.
commonLabels: {}
podLabels: {}
podAnnotations: {}
deploymentAnnotations: {}
serviceAccount:
  annotations: {}

# Both are merged over the defaults, which meet the restricted Pod Security profile.
podSecurityContext: {}
containerSecurityContext: {}
# More environment variables, as in a container's env.
extraEnv: []

# The only classes that annotations and policies may use. Empty means all.
allowedClasses: []
# More flags of `raygate run`, such as --repeat-interval=30s.
extraArgs: []
# The value of RUST_LOG. raygate=debug adds each write.
logLevel: info

reserve:
  # The class reserve, which auto also needs on Karpenter. It adds the namespace raygate-placeholders, the right to
  # create pods there, and an admission policy that allows only this image.
  enabled: true
  # It must name a numeric user other than root. For a private mirror, add its pull secret to that namespace's default ServiceAccount.
  image: registry.k8s.io/pause:3.10
  # Of the placeholders. Set it to that of your globalDefault PriorityClass, or any pod can take their room.
  # To change it later, first delete the PriorityClass raygate-placeholder.
  priority: 0

webhook:
  # The namespaces in which pods are gated and opt-ins are checked. Empty means all.
  namespaceSelector: {}
  # Refuse every Ray pod in those namespaces while no replica answers, instead of letting it start unheld.
  failClosed: false
  # Annotations of both webhook configurations. On AKS, set admissions.enforcer/disabled to "true".
  annotations: {}
  labels: {}

certManager:
  # Take the webhooks' certificate from cert-manager, instead of letting raygate issue it.
  enabled: false
  # The issuer, which must set ca.crt. Empty makes a self-signed CA for raygate alone.
  issuerRef: {}

clusterAutoscaler:
  rbac:
    # Give a self-run Cluster Autoscaler the rights that it needs to answer ProvisioningRequests.
    # They are kept when the chart is uninstalled.
    enabled: false
    serviceAccount: {name: cluster-autoscaler, namespace: kube-system}

# These two need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
  interval: 30s
alerts:
  enabled: false
  labels: {}

# A ConfigMap for Grafana's dashboard sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

crds:
  # They are upgraded with the chart, and kept when it is uninstalled.
  enabled: true

uninstallHook:
  # Release all that is held before the chart is removed.
  enabled: true
