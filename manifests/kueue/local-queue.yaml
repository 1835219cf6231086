apiVersion: $version
kind: LocalQueue
metadata:
  name: queue
spec:
  clusterQueue: $queue
