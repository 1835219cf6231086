apiVersion: cro.hpsys.ibm.ie.com/v1alpha1
kind: ComposabilityRequest
metadata:
  name: $name
spec:
  resource:
    type: $type
    model: $model
    size: $size
    allocation_policy: $policy
    target_node: $node
