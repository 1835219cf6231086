apiVersion: $version
kind: ResourceClaimTemplate
metadata:
  name: $name
spec:
  spec: $spec
