# A pod's affinity. Unlike nodeName, it leaves the decision to the scheduler, which is under test.
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchFields:
          - {key: metadata.name, operator: In, values: [$node]}
