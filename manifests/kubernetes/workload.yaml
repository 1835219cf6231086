apiVersion: scheduling.k8s.io/v1alpha1
kind: Workload
metadata:
  name: $name
spec:
  podGroups:
    - name: workers
      policy:
        gang: {minCount: $size}
