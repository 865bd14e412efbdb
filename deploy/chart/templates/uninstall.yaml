{{- define "raygate.hookMetadata" -}}
metadata:
  name: raygate-uninstall
  {{- with .namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "raygate.labels" .root | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: {{ quote .weight }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if .Values.uninstallHook.enabled }}
{{- $clusterScoped := include "raygate.hookMetadata" (dict "root" . "weight" 0) }}
{{- $namespaced := include "raygate.hookMetadata" (dict "root" . "weight" 0 "namespace" .Release.Namespace) }}
# The account and its rights exist only while the hook runs.
apiVersion: v1
kind: ServiceAccount
{{ $namespaced }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ $clusterScoped }}
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [raygate]
    verbs: [delete]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], resourceNames: [raygate], verbs: [delete]}
  {{- if include "raygate.pauseImage" . }}
  # Not by a Role in the placeholders' namespace, which could not be made if someone had deleted that.
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], resourceNames: [raygate-placeholders], verbs: [delete]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
  - {apiGroups: [""], resources: [pods/status], verbs: [patch]}
  {{- end }}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [podtemplates], verbs: [list, watch, delete]}
  - {apiGroups: [autoscaling.x-k8s.io], resources: [provisioningrequests], verbs: [list, watch, delete]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [list, watch, patch]}
  - {apiGroups: [ray.io], resources: [rayjobs, rayservices], verbs: [list, watch]}
  - {apiGroups: [ray.io], resources: [rayclusters/status, rayservices/status], verbs: [patch]}
  - {apiGroups: [raygate.dev], resources: [capacityclaims], verbs: [list, watch, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ $clusterScoped }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: raygate-uninstall}
subjects:
  - {kind: ServiceAccount, name: raygate-uninstall, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ $namespaced }}
rules:
  - {apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], resourceNames: [raygate], verbs: [delete]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [raygate], verbs: [delete]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [raygate-tls], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
{{ $namespaced }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: raygate-uninstall}
subjects:
  - {kind: ServiceAccount, name: raygate-uninstall, namespace: {{ quote .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
{{ include "raygate.hookMetadata" (dict "root" . "weight" 1 "namespace" .Release.Namespace) }}
spec:
  backoffLimit: 3
  # A hook that Helm has given up on must not run against a later installation.
  activeDeadlineSeconds: 280
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "raygate" "app.kubernetes.io/component" "uninstall") .Values.podLabels (default dict .Values.commonLabels) | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: raygate-uninstall
      restartPolicy: Never
      {{- include "raygate.pod" . | nindent 6 }}
      containers:
        - {{ include "raygate.container" . | indent 10 | trim }}
          args: [uninstall, --namespace={{ .Release.Namespace }}, --yes]
{{- end }}
