apiVersion: $version
kind: ResourceClaimTemplate
metadata:
  name: $name
spec:
  metadata: {labels: $labels}
  spec: $spec
