# A pod cannot set preemptionPolicy itself: admission takes it from the pod's PriorityClass.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: $name
value: 0 # as for a pod with no class. Below -10, Cluster Autoscaler would add no node for it.
preemptionPolicy: Never
description: For aiconform's test pods, so that they never evict another pod.
