{{- $ports := mergeOverwrite (dict "webhook" 9443 "metrics" 8080) (default dict .Values.ports) -}}
apiVersion: apps/v1
kind: Deployment
{{ include "raygate.metadata" . }}
  {{- with .Values.deploymentAnnotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    {{- if .Values.hostNetwork }}
    # There may be no spare node on which the ports are free.
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {{- include "raygate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "raygate.selector" . | fromYaml) .Values.podLabels (default dict .Values.commonLabels) | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: raygate
      {{- include "raygate.pod" . | nindent 6 }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      topologySpreadConstraints: {{ toJson . }}
      {{- else }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "raygate.selector" $ | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      {{- end }}
      containers:
        - {{ include "raygate.container" . | indent 10 | trim }}
          args:
            - run
            - --webhook-service={{ .Release.Namespace }}/raygate
            - --log-format=json
            {{- if ne (int $ports.webhook) 9443 }}
            - --listen={{ $ports.webhook }}
            {{- end }}
            {{- if ne (int $ports.metrics) 8080 }}
            - --metrics-listen={{ $ports.metrics }}
            {{- end }}
            {{- if .Values.certManager.enabled }}
            - --external-certificate
            {{- end }}
            {{- with include "raygate.pauseImage" . }}
            - --pause-image={{ . }}
            {{- end }}
            {{- with .Values.allowedClasses }}
            - --allowed-classes={{ join "," . }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          ports:
            - {name: webhook, containerPort: {{ $ports.webhook }}}
            - {name: metrics, containerPort: {{ $ports.metrics }}}
          livenessProbe:
            httpGet: {port: metrics, path: /healthz}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {port: metrics, path: /readyz}
            periodSeconds: 2
            timeoutSeconds: 2
---
apiVersion: v1
kind: Service
{{ include "raygate.metadata" . }}
spec:
  selector: {{- include "raygate.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: metrics, port: 8080, targetPort: metrics}
{{- if dig "enabled" true (default dict .Values.podDisruptionBudget) }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "raygate.metadata" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "raygate.selector" . | nindent 6 }}
{{- end }}
