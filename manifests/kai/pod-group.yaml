apiVersion: scheduling.run.ai/v2alpha2
kind: PodGroup
metadata:
  name: $name
spec:
  minMember: $size
  queue: $queue
