{{/* Names are fixed: a Kubernetes cluster has one raygate, and its commands find the objects by name. */}}
{{- define "raygate.labels" -}}
app.kubernetes.io/name: raygate
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{- define "raygate.selector" -}}
app.kubernetes.io/name: raygate
app.kubernetes.io/component: controller
{{- end }}

{{- define "raygate.clusterMetadata" -}}
metadata:
  name: raygate
  labels: {{- include "raygate.labels" . | nindent 4 }}
{{- end }}

{{- define "raygate.metadata" -}}
{{ include "raygate.clusterMetadata" . }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* Empty if placeholders are off. `helm upgrade --reuse-values` from before they existed brings no such values. */}}
{{- define "raygate.pauseImage" -}}
{{- if dig "enabled" true (default dict .Values.reserve) }}
{{- dig "image" "registry.k8s.io/pause:3.10" (default dict .Values.reserve) }}
{{- end }}
{{- end }}

{{/* What the controller's and the hook's pods have in common. */}}
{{- define "raygate.pod" -}}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "raygate.container" -}}
name: raygate
image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
