# The queue has no guaranteed quota, so its pods are the first to be preempted. An omitted limit would mean 0.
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
