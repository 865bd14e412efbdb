{{- define "raygate.rules" -}}
- message: raygate may write only the head and worker pods of a RayCluster, and delete its placeholders
  expression: >-
    request.resource.resource != 'pods' || request.operation == 'CREATE' || (object == null && request.namespace == 'raygate-placeholders') || (
    oldObject.metadata.?labels[?'ray.io/node-type'].orValue('') in ['head', 'worker']
    && (oldObject.metadata.?ownerReferences.orValue([]).exists(owner,
    owner.kind == 'RayCluster' && owner.apiVersion.startsWith('ray.io/'))
    || (size(oldObject.metadata.?ownerReferences.orValue([])) == 0
    && 'raygate.dev/template' in oldObject.metadata.?annotations.orValue({}))))
- message: raygate may not change a pod's containers
  expression: >-
    request.resource.resource != 'pods' || request.operation != 'UPDATE' || (
    object.spec.containers.map(c, c.image) == oldObject.spec.containers.map(c, c.image)
    && object.spec.?initContainers.orValue([]).map(c, c.image) == oldObject.spec.?initContainers.orValue([]).map(c, c.image))
- message: raygate may change only nominatedNodeName in the status of a pod, while it has the gate
  expression: >-
    request.resource.resource != 'pods' || request.?subResource.orValue('') != 'status' || (
    oldObject.spec.?schedulingGates.orValue([]).exists(gate, gate.name == 'raygate.dev/capacity')
    && [[dyn(object.status), dyn(oldObject.status)], [dyn(oldObject.status), dyn(object.status)]].all(pair,
    pair[0].all(field, field == 'nominatedNodeName' || (field in pair[1] && pair[0][field] == pair[1][field]))))
- message: raygate may change only suspend and activeDeadlineSeconds in the spec of a Ray object
  expression: >-
    request.resource.resource == 'pods' || [[dyn(object.spec), dyn(oldObject.spec)],
    [dyn(oldObject.spec), dyn(object.spec)]].all(pair, pair[0].all(field,
    field in ['suspend', 'activeDeadlineSeconds'] || (field in pair[1] && pair[0][field] == pair[1][field])))
- message: raygate may change only the conditions in the status of a RayService, and drop a pending cluster that has no traffic
  expression: >-
    request.resource.resource != 'rayservices' || [[dyn(object.?status.orValue({})), dyn(oldObject.?status.orValue({}))],
    [dyn(oldObject.?status.orValue({})), dyn(object.?status.orValue({}))]].all(pair, pair[0].all(field,
    field == 'conditions' || (field in pair[1] && pair[0][field] == pair[1][field])
    || (field == 'pendingServiceStatus' && !object.?status.?pendingServiceStatus.hasValue()
    && oldObject.status.pendingServiceStatus.?trafficRoutedPercent.orValue(0) == 0)))
- message: raygate must label its evictions, and may not shorten a grace period
  expression: >-
    request.?subResource.orValue('') != 'eviction' || (
    object.metadata.?labels[?'app.kubernetes.io/managed-by'].orValue('') == 'raygate'
    && !object.?deleteOptions.?gracePeriodSeconds.hasValue())
{{- end -}}
{{- $rules := include "raygate.rules" . | fromYamlArray -}}
# RBAC can limit neither which pods nor which fields raygate writes.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ include "raygate.clusterMetadata" . }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {operations: [UPDATE, DELETE], apiGroups: [""], apiVersions: [v1], resources: [pods]}
      - {operations: [UPDATE], apiGroups: [""], apiVersions: [v1], resources: [pods/status]}
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction]}
      - {operations: [UPDATE], apiGroups: [ray.io], apiVersions: [v1], resources: [rayclusters, rayjobs, rayservices/status]}
  matchConditions:
    # The API server converts both objects three more times for a write that matches, so only a violation does.
    - name: raygate-breaks-a-rule
      expression: >-
        request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:raygate' && !(
        {{- range $index, $rule := $rules }}
        {{ if $index }}&& {{ end }}({{ $rule.expression }})
        {{- end }})
  validations:
    {{- range $rules }}
    - message: {{ .message }}
      reason: Forbidden
      expression: >-
        {{ .expression }}
    {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ include "raygate.clusterMetadata" . }}
spec:
  policyName: raygate
  validationActions: [Deny]
---
# An Eviction does not show its pod. So the policy is given every pod that raygate may not evict, and compares the names.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: raygate-evictions
  labels: {{- include "raygate.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  paramKind: {apiVersion: v1, kind: Pod}
  matchConstraints:
    objectSelector: {matchLabels: {app.kubernetes.io/managed-by: raygate}}
    resourceRules:
      - {operations: [CREATE], apiGroups: [""], apiVersions: [v1], resources: [pods/eviction]}
  validations:
    - message: raygate may evict only the workers of a RayCluster
      reason: Forbidden
      expression: params == null || params.metadata.name != request.name
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: raygate-evictions
  labels: {{- include "raygate.labels" . | nindent 4 }}
spec:
  policyName: raygate-evictions
  validationActions: [Deny]
  paramRef:
    parameterNotFoundAction: Allow
    selector: {matchExpressions: [{key: ray.io/node-type, operator: NotIn, values: [worker]}]}
