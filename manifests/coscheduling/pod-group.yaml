apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: $name
spec:
  minMember: $size
  scheduleTimeoutSeconds: 10
