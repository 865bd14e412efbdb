# Spare capacity first, then new nodes; a job that waits six hours fails.
# Select it with the annotation raygate.dev/policy: six-hours.
apiVersion: raygate.dev/v1alpha1
kind: CapacityPolicy
metadata:
  name: six-hours
spec:
  classes:
    - name: check-capacity
      timeout: 2m
    - name: atomic-scale-up
      timeout: 30m
  deadline: 6h
  whenExhausted: FailJob
