{{- define "raygate.metadataWith" -}}
metadata:
  name: raygate
  namespace: {{ quote .root.Release.Namespace }}
  labels: {{ merge (include "raygate.labels" .root | fromYaml) .labels | toJson }}
{{- end }}

{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "raygate.metadataWith" (dict "root" . "labels" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: raygate}
  endpoints:
    # Some metrics have a tenant's namespace as their label.
    - {port: metrics, honorLabels: true, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}

{{- if .Values.alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "raygate.metadataWith" (dict "root" . "labels" .Values.alerts.labels) }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}

{{- if .Values.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
{{ include "raygate.metadataWith" (dict "root" . "labels" .Values.dashboard.labels) }}
data:
  raygate.json: {{ .Files.Get "files/dashboard.json" | toJson }}
{{- end }}
