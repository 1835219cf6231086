apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: model
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: $deployment}
  minReplicas: 1
  maxReplicas: $most
  metrics: [$metric]
  behavior:
    scaleDown: {stabilizationWindowSeconds: 0} # the default of 300 s would only add waiting
