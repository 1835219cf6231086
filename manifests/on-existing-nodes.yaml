# A pod's affinity. It keeps the pod on the nodes that were there when the run began.
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions:
          - {key: kubernetes.io/hostname, operator: In, values: $hostnames}
