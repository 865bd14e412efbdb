{{/* Names are fixed: a Kubernetes cluster has one raygate, and its commands find the objects by name. */}}
{{- define "raygate.labels" -}}
app.kubernetes.io/name: raygate
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- with omit (default dict .Values.commonLabels) "app.kubernetes.io/name" "app.kubernetes.io/version" }}
{{ toYaml . }}
{{- end }}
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
{{- $defaults := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") -}}
securityContext: {{ mergeOverwrite $defaults (default dict .Values.podSecurityContext) | toJson }}
{{- range $field, $value := pick .Values "imagePullSecrets" "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end }}

{{- define "raygate.container" -}}
name: raygate
{{- if .Values.image.digest }}
image: {{ printf "%s@%s" .Values.image.repository .Values.image.digest | quote }}
{{- else }}
image: {{ printf "%s:%s" .Values.image.repository (default .Chart.AppVersion .Values.image.tag) | quote }}
{{- end }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
resources: {{ toJson .Values.resources }}
{{- $defaults := dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
securityContext: {{ mergeOverwrite $defaults (default dict .Values.containerSecurityContext) | toJson }}
env: {{ prepend (default list .Values.extraEnv) (dict "name" "RUST_LOG" "value" .Values.logLevel) | toJson }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
