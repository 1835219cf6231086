apiVersion: $version
kind: Workload
metadata:
  name: filler
spec:
  queueName: $queue
  podSets:
    - name: main
      count: 1
      template: {spec: $pod}
