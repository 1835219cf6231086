# In no cohort, so it neither borrows from other queues nor preempts their work.
apiVersion: $version
kind: ClusterQueue
metadata:
  name: queue
spec:
  namespaceSelector:
    matchLabels:
      kubernetes.io/metadata.name: $namespace
  resourceGroups:
    - coveredResources: $covered
      flavors:
        - {name: $flavor, resources: $quotas}
