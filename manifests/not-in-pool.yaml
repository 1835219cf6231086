# A pod's affinity. It keeps the pod off nodes that the autoscaler must be free to remove.
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchExpressions:
          - {key: $label, operator: NotIn, values: [$pool]}
