# With no quota of its own it takes only what is idle, and reclaims nothing. A limit left out would be 0.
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
