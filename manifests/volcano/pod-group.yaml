apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: $name
spec:
  minMember: $size
  queue: $queue
