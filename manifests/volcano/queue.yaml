apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: queue
spec:
  weight: 1
