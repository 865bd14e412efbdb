apiVersion: apps/v1
kind: Deployment
{{ include "raygate.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "raygate.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- merge (include "raygate.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: raygate
      {{- include "raygate.pod" . | nindent 6 }}
      topologySpreadConstraints:
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "raygate.selector" $ | nindent 14 }}
          matchLabelKeys: [pod-template-hash]
        {{- end }}
      containers:
        - {{ include "raygate.container" . | indent 10 | trim }}
          args:
            - run
            - --webhook-service={{ .Release.Namespace }}/raygate
            - --log-format=json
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
          env:
            - {name: RUST_LOG, value: {{ quote .Values.logLevel }}}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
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
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "raygate.metadata" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "raygate.selector" . | nindent 6 }}
