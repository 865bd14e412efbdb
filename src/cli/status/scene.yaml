# A service in a held upgrade, a cron run that gave up, and two objects that raygate has nothing to do with.
{kind: RayService, metadata: {namespace: ml, name: chat, uid: chat}}
---
kind: RayCluster
metadata:
  namespace: ml
  name: chat-old
  uid: old
  creationTimestamp: "2026-01-01T08:00:00Z"
  ownerReferences: [{apiVersion: ray.io/v1, kind: RayService, name: chat, uid: chat, controller: true}]
spec: {headGroupSpec: {}}
---
kind: Pod
metadata:
  namespace: ml
  name: chat-old-head
  annotations: {raygate.dev/template: t}
  labels: {ray.io/node-type: head}
  ownerReferences: [{apiVersion: ray.io/v1, kind: RayCluster, name: chat-old, uid: old, controller: true}]
spec: {nodeName: a}
status: {phase: Running}
---
kind: CapacityClaim
metadata:
  namespace: ml
  name: chat-old
  ownerReferences: [{apiVersion: ray.io/v1, kind: RayCluster, name: chat-old, uid: old, controller: true}]
status:
  phase: Running
  reason: Placed
  message: Every released pod is on a working node.
  optedInBy: RayService/chat
  parent: RayService/chat
  role: Active
---
kind: RayCluster
metadata:
  namespace: ml
  name: chat-new
  uid: new
  creationTimestamp: "2026-01-01T10:00:00Z"
  ownerReferences: [{apiVersion: ray.io/v1, kind: RayService, name: chat, uid: chat, controller: true}]
spec: {headGroupSpec: {}, workerGroupSpecs: [{groupName: gpu, replicas: 3}]}
---
kind: CapacityClaim
metadata:
  namespace: ml
  name: chat-new
  ownerReferences: [{apiVersion: ray.io/v1, kind: RayCluster, name: chat-new, uid: new, controller: true}]
status:
  phase: Held
  reason: NoCapacity
  message: The class has no room for 3 pods; raygate keeps asking.
  optedInBy: RayService/chat
  parent: RayService/chat
  role: Pending
  rounds:
    - id: r-1
      openedAt: "2026-01-01T10:00:48Z"
      reason: NoCapacity
      message: The class has no room for 3 pods; raygate keeps asking.
      attempt: {number: 1, class: best-effort-atomic-scale-up.autoscaling.x-k8s.io, nextRetry: "2026-01-01T10:05:25Z"}
      shapes:
        - {id: head, count: 1, resources: {cpu: "2"}}
        - {id: gpu, count: 3, resources: {cpu: "6", nvidia.com/gpu: "1"}}
      requests:
        - {name: chat-new-1, class: a.b, askedAt: "2026-01-01T10:00:48Z", state: Granted, shapes: [head]}
        - name: chat-new-4
          class: a.b
          askedAt: "2026-01-01T10:04:15Z"
          state: Refused
          answer: {reason: CapacityIsNotFound, message: "No room.\e]0;title\a\x9b2J"}
          shapes: [gpu]
---
{kind: RayCronJob, metadata: {namespace: ml, name: nightly, uid: nightly}}
---
kind: RayJob
metadata:
  namespace: ml
  name: nightly-1
  uid: run
  ownerReferences: [{apiVersion: ray.io/v1, kind: RayCronJob, name: nightly, uid: nightly, controller: true}]
---
kind: RayCluster
metadata:
  namespace: ml
  name: nightly-1-a
  uid: run-a
  ownerReferences: [{apiVersion: ray.io/v1, kind: RayJob, name: nightly-1, uid: run, controller: true}]
spec: {headGroupSpec: {}}
---
kind: CapacityClaim
metadata:
  namespace: ml
  name: nightly-1-a
  ownerReferences: [{apiVersion: ray.io/v1, kind: RayCluster, name: nightly-1-a, uid: run-a, controller: true}]
status:
  phase: Exhausted
  reason: Exhausted
  message: Gave up because the deadline of 6h passed.
  optedInBy: RayCronJob/nightly
  parent: RayJob/nightly-1
  rounds:
    - id: r-1
      openedAt: "2026-01-01T02:00:00Z"
      reason: Exhausted
      message: Gave up because the deadline of 6h passed.
      attempt:
        number: 2
        class: queued-provisioning.gke.io
        exhausted: the deadline of 6h passed
        lastFailure: {reason: ClassTimedOut, message: "The class did not grant the request within 2h."}
      shapes: [{id: head, count: 1, resources: {cpu: "2"}}]
  history:
    - {time: "2026-01-01T04:00:00Z", reason: ClassTimedOut, message: "The class did not grant the request within 2h."}
    - {time: "2026-01-01T08:00:00Z", reason: Exhausted, message: "Gave up because the deadline of 6h passed."}
---
{kind: RayCluster, metadata: {namespace: ml, name: plain, uid: plain}, spec: {headGroupSpec: {}}}
---
{kind: RayJob, metadata: {namespace: ml, name: done, uid: done}}
