apiVersion: $version
kind: PodGroup
metadata:
  name: $name
spec:
  schedulingPolicy:
    gang: {minCount: $size}
