groups:
  - name: raygate
    rules:
      - alert: RaygateNoLeader
        expr: absent(raygate_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No raygate replica leads, so held clusters stay held. Run raygate doctor.
      - alert: RaygatePodsEscaped
        expr: max(raygate_escaped_pods) > min_over_time(max(raygate_escaped_pods and raygate_ready == 1)[30m:1m])
        labels: {severity: warning}
        annotations:
          summary: Ray pods started unheld, because the pod webhook did not answer. Run raygate doctor.
      - alert: RaygateAutoscalerSilent
        expr: max by (reason) (raygate_held_clusters{reason=~"NoAnswer|RequestApiMissing"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No autoscaler answers raygate's requests. Run raygate doctor.
      - alert: RaygateClusterNeedsAction
        expr: max by (reason) (raygate_held_clusters{reason=~"Exhausted|CannotRun|Invalid.*|Policy.*|ClassNotAllowed|NoUsableClass|Unsupported|LimitExceeded|WriteRefused|VolumeMissing|CrdMissing"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Clusters stay held until someone acts ({{ $labels.reason }}). Run raygate status -A.
      - alert: RaygateAcceleratorsIdle
        expr: max(raygate_longest_unplaced_seconds) > 900
        labels: {severity: warning}
        annotations:
          summary: Pods that were granted accelerators have not been placed in 15 minutes. Run raygate status -A.
      - alert: RaygateLongWait
        expr: max by (namespace) (raygate_oldest_wait_seconds) > 4 * 3600
        labels: {severity: warning}
        annotations:
          summary: A cluster in {{ $labels.namespace }} has waited for four hours. Run raygate status there.
      - alert: RaygateAcceleratorsHeldIdle
        expr: max by (namespace, cause) (raygate_idle_accelerators{cause=~"ended|cannotRun"}) > 0 and on () max(raygate_waiting_accelerators) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Pods in {{ $labels.namespace }} hold accelerators and do no work ({{ $labels.cause }}) while clusters wait. Run raygate pool.
      - alert: RaygateQuotaBlocks
        expr: max by (namespace) (raygate_quota_blocked_clusters) > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: Clusters in {{ $labels.namespace }} have waited for quota for two hours. Run raygate queue there.
      - alert: RaygateEvictsOften
        expr: sum by (cause) (increase(raygate_evictions_total{cause!~"Yielded|TakenForUpgrade"}[1h])) > 10
        labels: {severity: warning}
        annotations:
          summary: raygate has taken pods off their nodes more than ten times in an hour ({{ $labels.cause }}). Read the Events with that reason.
      - alert: RaygateWebhookSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(raygate_webhook_duration_seconds_bucket{webhook="pods"}[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The pod webhook is near its timeout of two seconds. Check raygate's CPU and the API server.
      - alert: RaygateApiErrors
        expr: sum(rate(raygate_api_errors_total{code!~"404|409|422"}[5m])) > 0.02
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: raygate's calls to the API server keep failing. Read its log.
      - alert: RaygateCertificateExpiring
        expr: min(raygate_certificate_expiry_timestamp_seconds > 0) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The webhooks' certificate ends within a week and has not been renewed. Read raygate's log.
