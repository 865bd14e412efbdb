apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacityclaims.raygate.dev
spec:
  group: raygate.dev
  names:
    categories:
    - raygate
    kind: CapacityClaim
    plural: capacityclaims
    singular: capacityclaim
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.reason
      name: Reason
      type: string
    - jsonPath: .status.needs.pods
      name: Pods
      type: integer
    - jsonPath: .status.parent
      name: Parent
      type: string
    - jsonPath: .status.role
      name: Role
      type: string
    - jsonPath: .status.rounds[0].attempt.class
      name: Class
      priority: 1
      type: string
    - jsonPath: .status.rounds[0].attempt.number
      name: Attempt
      priority: 1
      type: integer
    - jsonPath: .status.message
      name: Message
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A CapacityClaim shows what raygate asks for on behalf of the RayCluster of the
          same name, and how that stands. raygate writes it.
        properties:
          spec:
            description: A claim has no settings. Opt-in is read from the Ray objects and the Namespace.
            type: object
          status:
            description: What people are told. No write but the report itself depends on it.
            nullable: true
            properties:
              conditions:
                description: CapacityGranted, PodsPlaced and ScaleUpPending, as on the RayCluster.
                items:
                  description: A reason, and a message that says what happened and what to do next.
                  properties:
                    lastTransitionTime:
                      format: date-time
                      type: string
                    message:
                      type: string
                    reason:
                      type: string
                    status:
                      type: string
                    type:
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              escapedPods:
                description: Live pods that were created without the gate.
                format: uint32
                minimum: 0.0
                type: integer
              history:
                description: The latest Events, oldest first.
                items:
                  description: A reason, and a message that says what happened and what to do next.
                  properties:
                    message:
                      type: string
                    reason:
                      type: string
                    time:
                      format: date-time
                      type: string
                  required:
                  - message
                  - reason
                  - time
                  type: object
                type: array
              homes:
                description: >-
                  The room of a cluster that has started. The replacement of a lost pod goes back
                  there.
                items:
                  description: >-
                    Pods of one group that got their nodes in the same way. The replacement of one
                    goes back there.
                  properties:
                    group:
                      description: Absent for the head.
                      nullable: true
                      type: string
                    lease:
                      description: The vendor's request that their nodes belong to.
                      nullable: true
                      properties:
                        class:
                          type: string
                        request:
                          type: string
                      required:
                      - class
                      - request
                      type: object
                    nodeSelector:
                      additionalProperties:
                        type: string
                      type: object
                    pods:
                      description: How many have had a node. Those that are missing now have left a vacancy.
                      format: uint32
                      minimum: 0.0
                      type: integer
                    resources:
                      additionalProperties:
                        type: string
                      type: object
                    template:
                      description: The digest of the template that they were made from.
                      nullable: true
                      type: string
                    tolerations:
                      items:
                        description: >-
                          The pod this Toleration is attached to tolerates any taint that matches the
                          triple <key,value,effect> using the matching operator <operator>.
                        properties:
                          effect:
                            description: >-
                              Effect indicates the taint effect to match. Empty means match all taint
                              effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                            type: string
                          key:
                            description: >-
                              Key is the taint key that the toleration applies to. Empty means match all
                              taint keys. If the key is empty, operator must be Exists; this combination means to
                              match all values and all keys.
                            type: string
                          operator:
                            description: >-
                              Operator represents a key's relationship to the value. Valid operators are
                              Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                              that a pod can tolerate all taints of a particular category.
                            type: string
                          tolerationSeconds:
                            description: >-
                              TolerationSeconds represents the period of time the toleration (which must be
                              of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                              default, it is not set, which means tolerate the taint forever (do not evict). Zero
                              and negative values will be treated as 0 (evict immediately) by the system.
                            format: int64
                            type: integer
                          value:
                            description: >-
                              Value is the taint value the toleration matches to. If the operator is Exists,
                              the value should be empty, otherwise just a regular string.
                            type: string
                        type: object
                      type: array
                  required:
                  - pods
                  - resources
                  type: object
                type: array
              lastRequest:
                description: The number of the last request.
                format: uint32
                minimum: 0.0
                type: integer
              lastRound:
                description: The number of the last round.
                format: uint32
                minimum: 0.0
                type: integer
              message:
                type: string
              needs:
                description: All the cluster's pods, running or held, when they were last complete.
                nullable: true
                properties:
                  pods:
                    format: uint32
                    minimum: 0.0
                    type: integer
                  resources:
                    additionalProperties:
                      type: string
                    type: object
                required:
                - pods
                - resources
                type: object
              optedInBy:
                description: The object whose annotation opted the cluster in, as KIND/NAME.
                type: string
              orders:
                description: >-
                  The values of the annotations raygate.dev/retry and raygate.dev/release that
                  were last acted on.
                properties:
                  release:
                    nullable: true
                    type: string
                  retry:
                    nullable: true
                    type: string
                type: object
              paidFailures:
                description: Paid failures that wait for the next round of their group.
                items:
                  description: |-
                    The paid failures of a round that has closed. Without them, a group that keeps being scaled down
                    and up again could buy nodes without end.
                  properties:
                    basis:
                      description: A digest of the templates and the policy, by which an edit is noticed.
                      nullable: true
                      type: string
                    count:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    group:
                      description: Absent for the start.
                      nullable: true
                      type: string
                    until:
                      description: When they are forgotten.
                      format: date-time
                      type: string
                  required:
                  - count
                  - until
                  type: object
                type: array
              parent:
                description: The RayJob or RayService that owns the cluster, as KIND/NAME.
                nullable: true
                type: string
              phase:
                description: |-
                  Held: the start waits. Placing: released pods wait for nodes. Running: all are placed. Growing: new
                  workers wait. Exhausted: the policy gave up. Inactive: the cluster cannot use nodes.
                enum:
                - Held
                - Placing
                - Running
                - Growing
                - Exhausted
                - Inactive
                type: string
              queuedAt:
                description: When the start began to wait.
                format: date-time
                nullable: true
                type: string
              quota:
                description: Present while a ResourceQuota does not admit all the pods of the start.
                nullable: true
                oneOf:
                - required:
                  - keeps
                - required:
                  - yields
                - required:
                  - turn
                properties:
                  charges:
                    additionalProperties:
                      additionalProperties:
                        type: string
                      type: object
                    description: >-
                      By the digest of its template, what a pod was charged. Admission adds to a
                      template.
                    type: object
                  keeps:
                    description: It keeps the pods that it has, and KubeRay may make more.
                    properties:
                      message:
                        type: string
                      reason:
                        type: string
                    required:
                    - message
                    - reason
                    type: object
                  mayShrink:
                    description: It can start with each group's minReplicas.
                    type: boolean
                  overdueAt:
                    description: When later starts of its priority may no longer pass it.
                    format: date-time
                    type: string
                  pausedUntil:
                    description: It could not use the quota when it last had its pods, and goes last until then.
                    format: date-time
                    nullable: true
                    type: string
                  priority:
                    format: int64
                    type: integer
                  since:
                    format: date-time
                    type: string
                  turn:
                    description: Since then there has been quota for all of it.
                    format: date-time
                    type: string
                  yields:
                    description: Its pods are deleted, and refused when they return.
                    properties:
                      message:
                        type: string
                      reason:
                        type: string
                    required:
                    - message
                    - reason
                    type: object
                required:
                - overdueAt
                - since
                type: object
              reason:
                type: string
              releasing:
                description: A release was ordered, and pods go without a request until the cluster is whole.
                type: boolean
              role:
                description: What a cluster is to its RayService.
                enum:
                - Active
                - Pending
                - null
                nullable: true
                type: string
              rounds:
                description: The open rounds, oldest first.
                items:
                  description: A set of shapes and counts that is released together.
                  properties:
                    attempt:
                      description: Where a round is in its policy's list of classes.
                      properties:
                        beganAt:
                          description: When the class was first asked. Its timeout counts from here.
                          format: date-time
                          nullable: true
                          type: string
                        boughtInDomain:
                          description: Nodes have been bought for it there.
                          type: boolean
                        class:
                          description: The class that was last asked.
                          type: string
                        classIndex:
                          description: Where in the list the search for a class begins.
                          format: uint
                          minimum: 0.0
                          type: integer
                        classKey:
                          description: >-
                            Finds the class again in an edited list. Absent once the attempt has failed,
                            unless it had a domain.
                          nullable: true
                          type: string
                        collecting:
                          description: The nodes that are being kept for it.
                          items:
                            type: string
                          type: array
                        domain:
                          description: "Under topology: where it asks, or last did."
                          nullable: true
                          properties:
                            key:
                              type: string
                            value:
                              type: string
                          required:
                          - key
                          - value
                          type: object
                        domainsTried:
                          description: Only earlier versions write this.
                          items:
                            description: A node label.
                            properties:
                              key:
                                type: string
                              nextRetry:
                                format: date-time
                                nullable: true
                                type: string
                              refused:
                                default: []
                                description: With none, the attempt there has failed.
                                items:
                                  properties:
                                    name:
                                      type: string
                                  required:
                                  - name
                                  type: object
                                type: array
                              value:
                                type: string
                            required:
                            - key
                            - value
                            type: object
                          type: array
                        exceedsLimit:
                          description: The pods alone need more than the limits of their NodePools allow.
                          type: boolean
                        exhausted:
                          description: Why the policy gave up, if it did.
                          nullable: true
                          type: string
                        failedIn:
                          description: The domains in which this class has failed.
                          items:
                            description: A node label.
                            properties:
                              key:
                                type: string
                              value:
                                type: string
                            required:
                            - key
                            - value
                            type: object
                          type: array
                        ground:
                          description: Why the class auto took this class.
                          nullable: true
                          type: string
                        idlePurchases:
                          description: How often it has bought nodes in vain while other pods held the rest.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        label:
                          description: What the policy calls that entry.
                          nullable: true
                          type: string
                        lastFailure:
                          description: A reason, and a message that says what happened and what to do next.
                          nullable: true
                          properties:
                            message:
                              type: string
                            reason:
                              type: string
                          required:
                          - message
                          - reason
                          type: object
                        misses:
                          description: How often the scheduler would not put a placeholder where the ledger saw room.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        nextRetry:
                          description: When raygate asks again at the latest.
                          format: date-time
                          nullable: true
                          type: string
                        notBefore:
                          description: After pods could not run, it does not ask before then.
                          format: date-time
                          nullable: true
                          type: string
                        number:
                          description: One more than the number of failed attempts.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        paidFailures:
                          description: Failures after nodes were granted.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        place:
                          description: >-
                            Its place among its rivals, while it waits. 4, 11, 101 and 1001 stand for every
                            place up to the next of them.
                          format: uint32
                          minimum: 0.0
                          nullable: true
                          type: integer
                        proven:
                          description: >-
                            Fingerprints of requests that were granted before, and lost. They are asked for
                            last.
                          items:
                            type: string
                          type: array
                        refusals:
                          description: How often the class has answered that there is no room.
                          format: uint32
                          minimum: 0.0
                          type: integer
                        refused:
                          description: The latest of those answers in each domain.
                          items:
                            description: The latest refusal of a round, or of a round in one domain.
                            properties:
                              ceilings:
                                default: []
                                description: One for each shape that may have been too much.
                                items:
                                  description: Amounts of a shape's accelerator, or else of CPUs, on the nodes that suit it.
                                  properties:
                                    alone:
                                      default: "0"
                                      description: What the round would come to if no other pod were there.
                                      type: string
                                    capacity:
                                      default: "0"
                                      description: The most that the working nodes have had, in a row of refusals.
                                      type: string
                                    lowest:
                                      default: "0"
                                      description: The least of that in a row of refusals.
                                      type: string
                                    shape:
                                      default: ""
                                      description: The id of the shape.
                                      type: string
                                    tooMuch:
                                      default: "0"
                                      description: What all pods together cannot have.
                                      type: string
                                  type: object
                                type: array
                              domain:
                                description: A node label.
                                nullable: true
                                properties:
                                  key:
                                    type: string
                                  value:
                                    type: string
                                required:
                                - key
                                - value
                                type: object
                              repeatAt:
                                description: When raygate asks again although nothing has changed. Absent if it does not.
                                format: date-time
                                nullable: true
                                type: string
                              request:
                                default: ""
                                description: The name of the request.
                                type: string
                            type: object
                          type: array
                        size:
                          description: "Under start: Minimum, what the start asks for."
                          enum:
                          - Minimum
                          - Fixed
                          - Full
                          type: string
                        skipped:
                          description: Classes that are not to be tried now.
                          items:
                            properties:
                              classKey:
                                type: string
                              lackedNodes:
                                description: >-
                                  Its nodes did not come in time, so the rest also ends when those that exist
                                  have room.
                                type: boolean
                              until:
                                description: When its nodes have had time to scale down. Absent if only an edit can help.
                                format: date-time
                                nullable: true
                                type: string
                            required:
                            - classKey
                            type: object
                          type: array
                        spared:
                          additionalProperties:
                            format: uint32
                            minimum: 0.0
                            type: integer
                          description: >-
                            By shape, how many pods an upgrade leaves out of its requests, since they are
                            to take the room of old workers.
                          type: object
                        templateRaces:
                          description: How often the autoscaler saw a request before its template.
                          format: uint32
                          minimum: 0.0
                          type: integer
                      required:
                      - number
                      type: object
                    basis:
                      description: A digest of the templates and the policy, by which an edit is noticed.
                      nullable: true
                      type: string
                    group:
                      description: The worker group of a growth round. Absent for the start.
                      nullable: true
                      type: string
                    id:
                      description: Released pods carry it in the annotation raygate.dev/round.
                      type: string
                    message:
                      type: string
                    openedAt:
                      description: The policy's deadline counts from here.
                      format: date-time
                      type: string
                    reason:
                      type: string
                    release:
                      description: Present once the pods are chosen.
                      nullable: true
                      properties:
                        at:
                          description: The policy's scheduleTimeout counts from here.
                          format: date-time
                          type: string
                        returnsTo:
                          description: >-
                            Present if the pods replace lost ones, and go back to their room without a
                            request.
                          nullable: true
                          properties:
                            group:
                              description: Absent for the head.
                              nullable: true
                              type: string
                            lease:
                              description: The vendor's request that their nodes belong to.
                              nullable: true
                              properties:
                                class:
                                  type: string
                                request:
                                  type: string
                              required:
                              - class
                              - request
                              type: object
                            nodeSelector:
                              additionalProperties:
                                type: string
                              type: object
                            pods:
                              description: How many have had a node. Those that are missing now have left a vacancy.
                              format: uint32
                              minimum: 0.0
                              type: integer
                            resources:
                              additionalProperties:
                                type: string
                              type: object
                            template:
                              description: The digest of the template that they were made from.
                              nullable: true
                              type: string
                            tolerations:
                              items:
                                description: >-
                                  The pod this Toleration is attached to tolerates any taint that matches the
                                  triple <key,value,effect> using the matching operator <operator>.
                                properties:
                                  effect:
                                    description: >-
                                      Effect indicates the taint effect to match. Empty means match all taint
                                      effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                    type: string
                                  key:
                                    description: >-
                                      Key is the taint key that the toleration applies to. Empty means match all
                                      taint keys. If the key is empty, operator must be Exists; this combination means to
                                      match all values and all keys.
                                    type: string
                                  operator:
                                    description: >-
                                      Operator represents a key's relationship to the value. Valid operators are
                                      Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                                      that a pod can tolerate all taints of a particular category.
                                    type: string
                                  tolerationSeconds:
                                    description: >-
                                      TolerationSeconds represents the period of time the toleration (which must be
                                      of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                                      default, it is not set, which means tolerate the taint forever (do not evict). Zero
                                      and negative values will be treated as 0 (evict immediately) by the system.
                                    format: int64
                                    type: integer
                                  value:
                                    description: >-
                                      Value is the taint value the toleration matches to. If the operator is Exists,
                                      the value should be empty, otherwise just a regular string.
                                    type: string
                                type: object
                              type: array
                          required:
                          - pods
                          - resources
                          type: object
                        stage:
                          description: |-
                            Placing: pods wait for nodes. Placed: a vendor request is kept while its pods live. Replacing: the
                            attempt failed and pods with no node are deleted. Restarting: it failed and all its workers are. Stalled: pods
                            that cannot run are. GivingBack: those of an upgrade are, for the old cluster.
                          enum:
                          - Placing
                          - Placed
                          - Replacing
                          - Restarting
                          - Stalled
                          - GivingBack
                          type: string
                      required:
                      - at
                      - stage
                      type: object
                    requests:
                      items:
                        description: >-
                          One ProvisioningRequest, or under the class reserve one set of placeholders,
                          and the answer to it.
                        properties:
                          answer:
                            description: The autoscaler's own words.
                            nullable: true
                            properties:
                              message:
                                type: string
                              reason:
                                type: string
                            required:
                            - message
                            - reason
                            type: object
                          askedAt:
                            format: date-time
                            type: string
                          bought:
                            description: Nodes were bought for its placeholders, and that has yet to be counted.
                            type: boolean
                          ceilings:
                            description: >-
                              What a refusal would have shown when it was made. Room may be freed before the
                              answer comes.
                            items:
                              description: Amounts of a shape's accelerator, or else of CPUs, on the nodes that suit it.
                              properties:
                                alone:
                                  default: "0"
                                  description: What the round would come to if no other pod were there.
                                  type: string
                                capacity:
                                  default: "0"
                                  description: The most that the working nodes have had, in a row of refusals.
                                  type: string
                                lowest:
                                  default: "0"
                                  description: The least of that in a row of refusals.
                                  type: string
                                shape:
                                  default: ""
                                  description: The id of the shape.
                                  type: string
                                tooMuch:
                                  default: "0"
                                  description: What all pods together cannot have.
                                  type: string
                              type: object
                            type: array
                          class:
                            type: string
                          evicts:
                            description: Whom its placeholders may preempt.
                            enum:
                            - Nobody
                            - Balloons
                            - Work
                            type: string
                          failedPods:
                            description: "The placeholders that a kubelet has failed: the first eight characters of each UID."
                            items:
                              type: string
                            type: array
                          fingerprint:
                            description: Equal exactly when the autoscaler would be asked the same thing.
                            type: string
                          name:
                            type: string
                          nodeSelector:
                            additionalProperties:
                              type: string
                            type: object
                          seats:
                            additionalProperties:
                              items:
                                type: string
                              type: array
                            description: By shape, the nodes for which its pods are nominated at release.
                            type: object
                          shapes:
                            description: The ids of the shapes that it covers.
                            items:
                              type: string
                            type: array
                          state:
                            enum:
                            - Unanswered
                            - Granted
                            - Failed
                            - Accepted
                            - Refused
                            - Lapsed
                            - Revoked
                            - Rejected
                            - Withdrawn
                            type: string
                          templates:
                            items:
                              type: string
                            type: array
                          tolerations:
                            items:
                              description: >-
                                The pod this Toleration is attached to tolerates any taint that matches the
                                triple <key,value,effect> using the matching operator <operator>.
                              properties:
                                effect:
                                  description: >-
                                    Effect indicates the taint effect to match. Empty means match all taint
                                    effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                  type: string
                                key:
                                  description: >-
                                    Key is the taint key that the toleration applies to. Empty means match all
                                    taint keys. If the key is empty, operator must be Exists; this combination means to
                                    match all values and all keys.
                                  type: string
                                operator:
                                  description: >-
                                    Operator represents a key's relationship to the value. Valid operators are
                                    Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                                    that a pod can tolerate all taints of a particular category.
                                  type: string
                                tolerationSeconds:
                                  description: >-
                                    TolerationSeconds represents the period of time the toleration (which must be
                                    of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                                    default, it is not set, which means tolerate the taint forever (do not evict). Zero
                                    and negative values will be treated as 0 (evict immediately) by the system.
                                  format: int64
                                  type: integer
                                value:
                                  description: >-
                                    Value is the taint value the toleration matches to. If the operator is Exists,
                                    the value should be empty, otherwise just a regular string.
                                  type: string
                              type: object
                            type: array
                          withdrawn:
                            description: It was refused, and has been deleted.
                            type: boolean
                        required:
                        - askedAt
                        - class
                        - name
                        - state
                        type: object
                      type: array
                    resumedByOther:
                      description: Someone else resumed the cluster, so this round holds it with gates alone.
                      type: boolean
                    shapes:
                      items:
                        description: The pods of a round that have one shape.
                        properties:
                          chosen:
                            description: "The pods chosen for release: the first eight characters of each UID."
                            type: string
                          constraints:
                            description: Affinity, spread, priority, runtime class and claims, as in a pod spec.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                          count:
                            format: uint32
                            minimum: 0.0
                            type: integer
                          hostPorts:
                            items:
                              properties:
                                hostIP:
                                  nullable: true
                                  type: string
                                hostPort:
                                  default: 0
                                  format: int32
                                  type: integer
                                protocol:
                                  nullable: true
                                  type: string
                              type: object
                            type: array
                          id:
                            description: A digest of the pods' own shape. It stays when a class adds to that.
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            description: The labels that affinity and spread rules select on.
                            type: object
                          nodeSelector:
                            additionalProperties:
                              type: string
                            type: object
                          overhead:
                            additionalProperties:
                              type: string
                            type: object
                          resources:
                            additionalProperties:
                              type: string
                            default: {}
                            description: What one pod asks of the scheduler, without overhead.
                            type: object
                          tolerations:
                            items:
                              description: >-
                                The pod this Toleration is attached to tolerates any taint that matches the
                                triple <key,value,effect> using the matching operator <operator>.
                              properties:
                                effect:
                                  description: >-
                                    Effect indicates the taint effect to match. Empty means match all taint
                                    effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                                  type: string
                                key:
                                  description: >-
                                    Key is the taint key that the toleration applies to. Empty means match all
                                    taint keys. If the key is empty, operator must be Exists; this combination means to
                                    match all values and all keys.
                                  type: string
                                operator:
                                  description: >-
                                    Operator represents a key's relationship to the value. Valid operators are
                                    Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                                    that a pod can tolerate all taints of a particular category.
                                  type: string
                                tolerationSeconds:
                                  description: >-
                                    TolerationSeconds represents the period of time the toleration (which must be
                                    of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                                    default, it is not set, which means tolerate the taint forever (do not evict). Zero
                                    and negative values will be treated as 0 (evict immediately) by the system.
                                  format: int64
                                  type: integer
                                value:
                                  description: >-
                                    Value is the taint value the toleration matches to. If the operator is Exists,
                                    the value should be empty, otherwise just a regular string.
                                  type: string
                              type: object
                            type: array
                        required:
                        - count
                        - id
                        type: object
                      type: array
                    shortSince:
                      description: Since when there have been fewer pods than the round counts.
                      format: date-time
                      nullable: true
                      type: string
                    state:
                      description: Present while it waits.
                      enum:
                      - Collecting
                      - Blocked
                      - BackingOff
                      - Asking
                      - Exhausted
                      - null
                      nullable: true
                      type: string
                    suspension:
                      description: "Present while raygate keeps the cluster suspended (hold: Suspend)."
                      nullable: true
                      properties:
                        generation:
                          description: The cluster's generation before raygate suspended it.
                          format: int64
                          type: integer
                        groups:
                          description: A digest of the cluster's groups when its shapes were read.
                          type: string
                      required:
                      - generation
                      - groups
                      type: object
                  required:
                  - attempt
                  - id
                  - message
                  - openedAt
                  - reason
                  type: object
                type: array
              setback:
                description: Present after pods could not run.
                nullable: true
                properties:
                  count:
                    description: How often it has happened in a row.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  groups:
                    description: The worker groups that it was of.
                    items:
                      type: string
                    type: array
                  message:
                    type: string
                  paid:
                    description: How often nodes had been bought for those pods.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  reason:
                    type: string
                  templates:
                    description: A digest of the cluster's templates.
                    type: string
                  until:
                    description: When they may ask again.
                    format: date-time
                    type: string
                required:
                - count
                - message
                - paid
                - reason
                - templates
                - until
                type: object
              shortGroups:
                additionalProperties:
                  format: uint32
                  minimum: 0.0
                  type: integer
                description: >-
                  The worker groups that have lost room which they still want, each with how many
                  pods it had.
                type: object
              started:
                description: How the start ended. Absent while the cluster is held.
                nullable: true
                properties:
                  message:
                    type: string
                  reason:
                    type: string
                required:
                - message
                - reason
                type: object
              upgrade:
                description: >-
                  Present while the cluster is the pending one of a RayService that has an active
                  one.
                nullable: true
                properties:
                  from:
                    description: The name of the old cluster.
                    type: string
                  had:
                    additionalProperties:
                      format: uint32
                      minimum: 0.0
                      type: integer
                    description: By group, how many workers it wanted when the upgrade began.
                    type: object
                  hadAt:
                    description: Its target capacity then, in percent.
                    format: uint32
                    minimum: 0.0
                    type: integer
                  halt:
                    description: Present once the room goes back to the old cluster.
                    nullable: true
                    properties:
                      basis:
                        description: >-
                          A digest of the RayService's generation and the policy, by which an edit is
                          noticed. A retry empties it.
                        type: string
                      message:
                        type: string
                      reason:
                        type: string
                    required:
                    - basis
                    - message
                    - reason
                    type: object
                  taken:
                    description: Oldest first.
                    items:
                      description: An old worker whose room the new cluster has.
                      properties:
                        at:
                          description: scheduleTimeout counts from the latest.
                          format: date-time
                          type: string
                        evicted:
                          type: boolean
                        group:
                          type: string
                        name:
                          type: string
                        node:
                          type: string
                        round:
                          description: The round whose pods wait for it to go.
                          type: string
                        uid:
                          description: The first eight characters of its UID.
                          type: string
                      required:
                      - at
                      - group
                      - name
                      - node
                      - round
                      - uid
                      type: object
                    type: array
                required:
                - from
                - hadAt
                type: object
              waitingSince:
                description: Since when the start has waited for KubeRay to create its pods.
                format: date-time
                nullable: true
                type: string
            required:
            - message
            - optedInBy
            - phase
            - reason
            type: object
        required:
        - spec
        title: CapacityClaim
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: capacitypolicies.raygate.dev
spec:
  group: raygate.dev
  names:
    categories:
    - raygate
    kind: CapacityPolicy
    plural: capacitypolicies
    singular: capacitypolicy
  scope: Cluster
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.classes[0].name
      name: First class
      type: string
    - jsonPath: .spec.hold
      name: Hold
      type: string
    - jsonPath: .spec.deadline
      name: Deadline
      type: string
    - jsonPath: .spec.whenExhausted
      name: When exhausted
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A CapacityPolicy says how raygate asks for capacity. A Ray object or Namespace
          selects one with the annotation raygate.dev/policy.
        properties:
          spec:
            description: How to ask for a Ray cluster's capacity, and what to do when it does not come.
            properties:
              classes:
                description: Provisioning classes, tried in order and then from the top again.
                items:
                  properties:
                    label:
                      description: >-
                        What messages, status and metrics call this entry, such as spot. By default its
                        name.
                      maxLength: 63
                      nullable: true
                      pattern: ^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$
                      type: string
                    name:
                      description: >-
                        auto, reserve, atomic-scale-up, check-capacity, or the full name of a
                        provisioning class.
                      maxLength: 253
                      type: string
                      x-kubernetes-validations:
                      - message: >-
                          must be auto, reserve, atomic-scale-up, check-capacity, or a full class name
                          with a dot
                        rule: >-
                          self.trim().lowerAscii() in ['auto', 'reserve', 'atomic-scale-up',
                          'check-capacity'] ||
                          self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?([.][a-z0-9]([-a-z0-9]*[a-z0-9])?)+$')
                    nodeSelector:
                      additionalProperties:
                        maxLength: 63
                        pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                        type: string
                      description: >-
                        Added to the requests and the requested pods. The class is skipped if a pod
                        selects another value.
                      maxProperties: 16
                      type: object
                      x-kubernetes-validations:
                      - message: keys must be label names
                        rule: >-
                          self.all(key,
                          key.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    nodeSelectorFromDetails:
                      additionalProperties:
                        type: string
                      description: |-
                        Node labels to select at release, each with the key in the granted request's
                        status.provisioningClassDetails that holds its value.
                      maxProperties: 16
                      type: object
                      x-kubernetes-validations:
                      - message: keys must be label names
                        rule: >-
                          self.all(key,
                          key.matches('^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$'))
                    parameters:
                      additionalProperties:
                        maxLength: 255
                        type: string
                      description: Parameters of the requests. They win over parameters.raygate.dev/ annotations.
                      maxProperties: 100
                      type: object
                    release:
                      default: Together
                      description: |-
                        Together releases a start when all its requests are granted. AsGranted releases each worker shape
                        on its own grant and the head last, for queues whose grants come hours apart.
                      enum:
                      - Together
                      - AsGranted
                      type: string
                    timeout:
                      description: >-
                        How long to wait for this class before trying the next. By default for ever,
                        refusals included.
                      maxLength: 32
                      nullable: true
                      type: string
                      x-kubernetes-validations:
                      - message: must be a positive duration such as 90s, 10m or 1h30m; there is no unit for days
                        rule: >-
                          self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+$') && duration(self) >=
                          duration('1ms')
                    tolerations:
                      description: Added to the requests and the requested pods.
                      items:
                        description: >-
                          The pod this Toleration is attached to tolerates any taint that matches the
                          triple <key,value,effect> using the matching operator <operator>.
                        properties:
                          effect:
                            description: >-
                              Effect indicates the taint effect to match. Empty means match all taint
                              effects. When specified, allowed values are NoSchedule, PreferNoSchedule and NoExecute.
                            enum:
                            - ""
                            - NoSchedule
                            - PreferNoSchedule
                            - NoExecute
                            type: string
                          key:
                            description: >-
                              Key is the taint key that the toleration applies to. Empty means match all
                              taint keys. If the key is empty, operator must be Exists; this combination means to
                              match all values and all keys.
                            maxLength: 317
                            pattern: >-
                              ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                            type: string
                          operator:
                            description: >-
                              Operator represents a key's relationship to the value. Valid operators are
                              Exists and Equal. Defaults to Equal. Exists is equivalent to wildcard for value, so
                              that a pod can tolerate all taints of a particular category.
                            enum:
                            - Exists
                            - Equal
                            type: string
                          tolerationSeconds:
                            description: >-
                              TolerationSeconds represents the period of time the toleration (which must be
                              of effect NoExecute, otherwise this field is ignored) tolerates the taint. By
                              default, it is not set, which means tolerate the taint forever (do not evict). Zero
                              and negative values will be treated as 0 (evict immediately) by the system.
                            format: int64
                            type: integer
                          value:
                            description: >-
                              Value is the taint value the toleration matches to. If the operator is Exists,
                              the value should be empty, otherwise just a regular string.
                            maxLength: 63
                            pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                            type: string
                        type: object
                        x-kubernetes-validations:
                        - message: operator Exists takes no value
                          rule: "!(has(self.operator) && self.operator == 'Exists') || !has(self.value) || self.value == ''"
                        - message: a toleration without a key needs operator Exists
                          rule: (has(self.operator) && self.operator == 'Exists') || has(self.key)
                        - message: tolerationSeconds needs effect NoExecute
                          rule: "!has(self.tolerationSeconds) || (has(self.effect) && self.effect == 'NoExecute')"
                      maxItems: 16
                      type: array
                  required:
                  - name
                  type: object
                maxItems: 8
                minItems: 1
                type: array
              deadline:
                description: >-
                  How long one round may wait, all attempts together, before it is exhausted. By
                  default for ever.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration such as 90s, 10m or 1h30m; there is no unit for days
                  rule: >-
                    self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+$') && duration(self) >=
                    duration('1ms')
              hold:
                default: Gate
                description: |-
                  Gate keeps a waiting cluster's pods, gated. Suspend also sets spec.suspend on the RayCluster once its
                  start has been refused or has waited a minute, so that it has no pods and uses no quota.
                enum:
                - Gate
                - Suspend
                type: string
              ignoredResources:
                description: >-
                  Resources to leave out of requests, because a DaemonSet supplies them once a
                  node is up.
                items:
                  maxLength: 317
                  minLength: 1
                  type: string
                maxItems: 16
                type: array
              managedResources:
                description: |-
                  Only pods that use one of these resources are requested; the others wait with them. By default a
                  vendor class requests only pods with an extended resource, and any other class every pod.
                items:
                  maxLength: 317
                  minLength: 1
                  type: string
                maxItems: 16
                type: array
              maxUnavailable:
                description: |-
                  How many of a RayService's old workers its upgrade may evict when no node can be bought: a number, or a
                  percentage that is rounded down. By default 0.
                nullable: true
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be a whole number from 0 to 1000000, or a percentage from 0% to 100%
                  rule: "type(self) == int ? self >= 0 && self <= 1000000 : self.matches('^(100|[1-9]?[0-9])%$')"
              namespaceSelector:
                description: The namespaces that may use this policy. By default all.
                nullable: true
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          enum:
                          - In
                          - NotIn
                          - Exists
                          - DoesNotExist
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                      x-kubernetes-validations:
                      - message: In and NotIn need values; Exists and DoesNotExist take none
                        rule: >-
                          (self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) >
                          0)
                    maxItems: 32
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
              overtakeFor:
                description: |-
                  How long later clusters of equal priority may start while a cluster under this policy does not fit. 0s is
                  strict order. By default 15m.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 0s, 10m or 1h30m; there is no unit for days
                  rule: self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+$')
              retry:
                default:
                  initialDelay: 30s
                  maxDelay: 10m
                  paidLimit: 3
                description: Backoff between requests, and how many failures a round may have.
                properties:
                  initialDelay:
                    default: 30s
                    description: >-
                      The first wait. Each further one is twice as long, with up to a fifth taken off
                      at random.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration such as 90s, 10m or 1h30m; there is no unit for days
                      rule: >-
                        self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+$') && duration(self) >=
                        duration('1ms')
                  limit:
                    description: |-
                      How many failed attempts are retried before the round is exhausted. By default all. A refusal for
                      lack of room is not a failure.
                    format: uint32
                    maximum: 1000000.0
                    minimum: 0.0
                    nullable: true
                    type: integer
                  maxDelay:
                    default: 10m
                    description: The longest wait.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a positive duration such as 90s, 10m or 1h30m; there is no unit for days
                      rule: >-
                        self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+$') && duration(self) >=
                        duration('1ms')
                  paidLimit:
                    default: 3
                    description: The round is exhausted by this many failures after nodes were granted.
                    format: uint32
                    maximum: 1000000.0
                    minimum: 1.0
                    type: integer
                type: object
                x-kubernetes-validations:
                - message: initialDelay must not be longer than maxDelay, which is 10m by default
                  rule: duration(self.initialDelay) <= duration(self.maxDelay)
              scaleUp:
                default: Request
                description: |-
                  Request asks for workers added after the start. Bypass leaves them to ordinary autoscaling, except
                  during an incremental RayService upgrade.
                enum:
                - Request
                - Bypass
                type: string
              scheduleTimeout:
                default: 20m
                description: >-
                  Released pods, and placeholders, must be on a working node within this time, or
                  the attempt has failed.
                maxLength: 32
                type: string
                x-kubernetes-validations:
                - message: must be a positive duration such as 90s, 10m or 1h30m; there is no unit for days
                  rule: >-
                    self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+$') && duration(self) >=
                    duration('1ms')
              start:
                description: |-
                  All starts a cluster only whole. Minimum tries that first, and then starts a RayCluster with its head and each
                  group's minReplicas; the other workers follow. A RayJob or RayService always starts whole. By default All.
                enum:
                - All
                - Minimum
                - null
                nullable: true
                type: string
              startErrorTimeout:
                description: |-
                  How long a pod may hold a node while one of its containers cannot be created, from 1s to 24h. Then the pods
                  in which Ray has not run are deleted, and the cluster asks again. By default 10m.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be a duration from 1s to 24h, such as 10m or 1h30m; there is no unit for
                    days
                  rule: >-
                    self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+$') && duration(self) >=
                    duration('1s') && duration(self) <= duration('24h')
              topology:
                description: >-
                  Keeps all the pods of a cluster on nodes with one value of a label, such as one
                  zone.
                nullable: true
                properties:
                  key:
                    description: A node label, such as topology.kubernetes.io/zone.
                    maxLength: 317
                    pattern: >-
                      ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$
                    type: string
                  values:
                    description: >-
                      Its values in the order in which they are tried, at most 16. By default those
                      on the nodes that exist.
                    items:
                      maxLength: 63
                      minLength: 1
                      pattern: ^([A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?)?$
                      type: string
                    maxItems: 16
                    type: array
                    x-kubernetes-list-type: set
                required:
                - key
                type: object
              whenExhausted:
                default: Hold
                description: |-
                  What an exhausted round does. Hold keeps its pods gated until raygate retry or an edit. Release leaves them to
                  ordinary autoscaling. FailJob fails a RayJob that has not started, and is Hold otherwise.
                enum:
                - Hold
                - Release
                - FailJob
                type: string
              whenIncomplete:
                description: |-
                  What happens at scheduleTimeout to a start that was never ready. Restart gives back all its workers,
                  and the head of an autoscaled cluster, and asks again. Keep asks again only for the pods that have no node.
                  By default Restart where no work can have begun, and else Keep.
                enum:
                - Restart
                - Keep
                - null
                nullable: true
                type: string
              yieldAfterFinish:
                description: |-
                  How long after a RayJob's end its workers with accelerators are deleted for a cluster that then starts, from
                  1s to 720h. Its head stays. By default never.
                maxLength: 32
                nullable: true
                type: string
                x-kubernetes-validations:
                - message: >-
                    must be a duration from 1s to 720h, such as 10m or 1h30m; there is no unit for
                    days
                  rule: >-
                    self.matches('^([0-9]{1,6}([.][0-9]{1,3})?(ms|s|m|h))+$') && duration(self) >=
                    duration('1s') && duration(self) <= duration('720h')
            required:
            - classes
            type: object
            x-kubernetes-validations:
            - message: a resource cannot be both managed and ignored
              rule: "!has(self.managedResources) || !has(self.ignoredResources) || self.managedResources.all(name, !(name in self.ignoredResources))"
        required:
        - spec
        title: CapacityPolicy
        type: object
    served: true
    storage: true
