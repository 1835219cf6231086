# Makes the AWS Load Balancer Controller send a Service's traffic straight to its pods.
apiVersion: gateway.k8s.aws/v1
kind: TargetGroupConfiguration
metadata:
  name: $name
spec:
  targetReference: {name: $service}
  defaultConfiguration: {targetType: ip}
