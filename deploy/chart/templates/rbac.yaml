apiVersion: v1
kind: ServiceAccount
{{ include "raygate.metadata" . }}
  {{- with dig "annotations" dict (default dict .Values.serviceAccount) }}
  annotations: {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "raygate.clusterMetadata" . }}
rules:
  - {apiGroups: [""], resources: [namespaces], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch, delete]}
  # To nominate a gated pod for a node.
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  # For the policy option maxUnavailable.
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, watch, create, delete]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch, create, delete]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs, rayservices, raycronjobs], verbs: [get, list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters/status, rayservices/status], verbs: [patch]}
  # To wake KubeRay when there is quota, and for the policy options hold: Suspend and whenExhausted: FailJob.
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [patch]}
  - {apiGroups: [raygate.dev], resources: [capacitypolicies], verbs: [list, watch]}
  - {apiGroups: [raygate.dev], resources: [capacityclaims], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [raygate.dev], resources: [capacityclaims/status], verbs: [update]}
  # For the ledger of nodes, and to explain a wait. raygate runs without them, and then asks the autoscaler for all room.
  - {apiGroups: [""], resources: [nodes, persistentvolumeclaims, persistentvolumes, resourcequotas], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [list, watch]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [cluster-autoscaler-status], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
  # To tell which of a pod's claims are accelerators.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates, deviceclasses], verbs: [list, watch]}
  {{- if not .Values.certManager.enabled }}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [raygate]
    verbs: [get, list, watch, patch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "raygate.clusterMetadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: raygate}
subjects:
  - {kind: ServiceAccount, name: raygate, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "raygate.metadata" . }}
rules:
  # raygate creates both with calls that carry the name, so that create is limited to it too.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [raygate], verbs: [get, create, update]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [raygate-tls], verbs: [get, list, watch]}
  {{- if not .Values.certManager.enabled }}
  - {apiGroups: [""], resources: [secrets], resourceNames: [raygate-tls], verbs: [create, patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ include "raygate.metadata" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: raygate}
subjects:
  - {kind: ServiceAccount, name: raygate, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: raygate-view
  labels: {{- include "raygate.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - {apiGroups: [raygate.dev], resources: [capacityclaims], verbs: [get, list, watch]}
---
# For `raygate pool`. It is bound to nobody.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: raygate-pool-view
  labels: {{- include "raygate.labels" . | nindent 4 }}
rules:
  - {apiGroups: [""], resources: [nodes, pods, events], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters, rayjobs], verbs: [list, watch]}
{{- if .Values.clusterAutoscaler.rbac.enabled }}
---
# These two outlast the chart: with its flag and without these rights, the autoscaler hangs at its next start.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: raygate-cluster-autoscaler
  labels: {{- include "raygate.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
rules:
  - {apiGroups: [""], resources: [podtemplates], verbs: [get, list, watch]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [get, list, watch, delete]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests/status], verbs: [update, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: raygate-cluster-autoscaler
  labels: {{- include "raygate.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: raygate-cluster-autoscaler}
subjects:
  - {{ merge (dict "kind" "ServiceAccount") .Values.clusterAutoscaler.rbac.serviceAccount | toJson }}
{{- end }}
