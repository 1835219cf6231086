# A pod's affinity. The pods of a Job are all alike, so this is what sends each to a different node.
nodeAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    nodeSelectorTerms:
      - matchFields:
          - {key: metadata.name, operator: In, values: [$first]}
      - matchFields:
          - {key: metadata.name, operator: In, values: [$second]}
podAntiAffinity:
  requiredDuringSchedulingIgnoredDuringExecution:
    - topologyKey: kubernetes.io/hostname
      labelSelector:
        matchLabels:
          aiconform.io/role: $role
