{{- define "raygate.webhookMetadata" -}}
metadata:
  name: raygate
  labels: {{ merge (include "raygate.labels" . | fromYaml) (default dict .Values.webhook.labels) | toJson }}
  {{- if or .Values.certManager.enabled .Values.webhook.annotations }}
  annotations:
    {{- if .Values.certManager.enabled }}
    cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/raygate
    {{- end }}
    {{- with .Values.webhook.annotations }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- end }}
{{- end -}}

{{- define "raygate.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
{{- with .Values.webhook.namespaceSelector }}
namespaceSelector: {{ toJson . }}
{{- end }}
{{- end -}}

# Neither has a caBundle: raygate or cert-manager adds it, so that every rendering is the same.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
{{ include "raygate.webhookMetadata" . }}
webhooks:
  - name: pods.raygate.dev
    {{- include "raygate.webhook" . | nindent 4 }}
    clientConfig:
      service: {namespace: {{ quote .Release.Namespace }}, name: raygate, path: /gate-pod}
    rules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods], scope: Namespaced}
    objectSelector:
      matchExpressions:
        - {key: ray.io/node-type, operator: In, values: [head, worker]}
    failurePolicy: {{ ternary "Fail" "Ignore" .Values.webhook.failClosed }}
    # KubeRay creates pods one by one, so a hung webhook costs every cluster this much for each.
    timeoutSeconds: 2
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
{{ include "raygate.webhookMetadata" . }}
webhooks:
  - name: opt-in.raygate.dev
    {{- include "raygate.webhook" . | nindent 4 }}
    clientConfig:
      service: {namespace: {{ quote .Release.Namespace }}, name: raygate, path: /check-opt-in}
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayclusters, rayjobs, rayservices, raycronjobs]
        scope: Namespaced
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [namespaces], scope: Cluster}
    # It fails closed, so it matches only a new or changed opt-in: replica patches and opting out work in an outage.
    matchConditions:
      - name: opts-in
        expression: >-
          has(object.metadata.annotations) && ('raygate.dev/class' in object.metadata.annotations
          ? object.metadata.annotations['raygate.dev/class'].trim().lowerAscii() != 'none'
          : 'raygate.dev/policy' in object.metadata.annotations)
      - name: changed
        expression: >-
          oldObject == null || !has(oldObject.metadata.annotations) || (has(object.metadata.annotations)
          && object.metadata.annotations.exists(key,
          (key in ['raygate.dev/class', 'raygate.dev/policy'] || key.startsWith('parameters.raygate.dev/'))
          && (!(key in oldObject.metadata.annotations)
          || oldObject.metadata.annotations[key] != object.metadata.annotations[key])))
    failurePolicy: Fail
    timeoutSeconds: 5
  - name: advice.raygate.dev
    {{- include "raygate.webhook" . | nindent 4 }}
    clientConfig:
      service: {namespace: {{ quote .Release.Namespace }}, name: raygate, path: /advise}
    rules:
      - operations: [CREATE, UPDATE]
        apiGroups: [ray.io]
        apiVersions: [v1]
        resources: [rayclusters, rayjobs, rayservices, raycronjobs]
        scope: Namespaced
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [namespaces], scope: Cluster}
      - {operations: [CREATE, UPDATE], apiGroups: [raygate.dev], apiVersions: ["*"], resources: [capacitypolicies], scope: Cluster}
    # It only warns, so it is spared the writes of controllers, whose warnings nobody reads.
    matchConditions:
      - name: not-made-by-a-controller
        expression: >-
          !object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
      - name: not-updated-by-a-controller
        expression: oldObject == null || !request.userInfo.username.startsWith('system:')
    failurePolicy: Ignore
    timeoutSeconds: 2
