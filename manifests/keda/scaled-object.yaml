apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: model
spec:
  scaleTargetRef: {name: $deployment}
  minReplicaCount: 1
  maxReplicaCount: $most
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleDown: {stabilizationWindowSeconds: 0} # the default of 300 s would only add waiting
  triggers:
    - type: metrics-api
      metadata: {url: $url, valueLocation: depth, targetValue: $target}
