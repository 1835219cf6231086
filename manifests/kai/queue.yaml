# It has no quota of its own, so its pods are the first to give way. A limit left out would be 0.
apiVersion: scheduling.run.ai/v2
kind: Queue
metadata:
  name: $name
spec:
  parentQueue: $parent
  resources:
    cpu: {quota: 0, limit: -1, overQuotaWeight: 1}
    memory: {quota: 0, limit: -1, overQuotaWeight: 1}
    gpu: {quota: 0, limit: -1, overQuotaWeight: 1}
