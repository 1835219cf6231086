apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: $name
  labels:
    # No Ingress, HTTPRoute or public Knative route.
    networking.kserve.io/visibility: cluster-local
    networking.knative.dev/visibility: cluster-local
  annotations:
    serving.kserve.io/deploymentMode: $mode
spec:
  predictor:
    minReplicas: $min_replicas
    maxReplicas: 1
    timeout: 5 # Knative makes this the pod's termination grace period
    labels: $labels
    annotations: $annotations
