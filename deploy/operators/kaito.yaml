# KAITO (written from release 0.12.0), judged by a Workspace's status and pods.
#
#   aiconform run -r robust_controller --config kaito.yaml
#
# This is for KAITO on existing GPU nodes (featureGates.disableNodeAutoProvisioning=true in its chart). Each of three
# scenarios downloads the model and holds one node's GPUs.
#
# Where KAITO provisions nodes, its webhook asks for resource.instanceType. Add that, replace $nodeSelector by a label
# that no node has, and remove needsAccelerators. Each scenario then adds a GPU node, which costs money.
timeouts: {lease: 7200} # with one GPU node, the three scenarios take turns

operator:
  name: KAITO
  namespace: kaito-workspace
  podLabels: {app.kubernetes.io/name: workspace}
  resource:
    apiVersion: kaito.sh/v1beta1
    kind: Workspace
    resource:
      count: 1
      labelSelector: {matchLabels: $nodeSelector}
    inference:
      preset: {name: phi-4-mini-instruct}
  invalid:
    inference: {preset: {name: no-such-preset}}
  ready: {condition: InferenceReady}
  needsAccelerators: true
