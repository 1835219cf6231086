apiVersion: inference.networking.k8s.io/v1
kind: InferencePool
metadata:
  name: $name
  annotations: $annotations
spec:
  selector:
    matchLabels:
      aiconform.io/role: $role
  targetPorts: [{number: $port}]
  endpointPickerRef: $picker
