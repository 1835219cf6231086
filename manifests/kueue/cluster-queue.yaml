# The queue is in no cohort, so it neither borrows quota from other queues nor preempts their workloads.
apiVersion: $version
kind: ClusterQueue
metadata:
  name: queue
spec:
  preemption: {withinClusterQueue: Never, reclaimWithinCohort: Never}
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: $namespace
  resourceGroups:
    - coveredResources: $covered
      flavors:
        - {name: $flavor, resources: $quotas}
