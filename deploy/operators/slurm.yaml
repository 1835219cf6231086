# Slinky's Slurm operator (written from release 1.2.1), judged by a NodeSet's status and pods.
#
#   aiconform run -r robust_controller --config slurm.yaml
#
# A NodeSet joins an existing Slurm cluster, so the namespace must be that of its Controller, and must admit the
# privileged slurmd container. Use a Slurm cluster that is for testing: Slurm may give the new node a job, and the
# node is deleted within minutes. Use the same tag for slurmd as the Controller has for slurmctld.
namespace: slurm

operator:
  name: Slinky's Slurm operator
  namespace: slinky
  podLabels: {app.kubernetes.io/instance: slurm-operator} # the Helm release: the operator's pod and its webhook's
  resource:
    apiVersion: slinky.slurm.net/v1beta1
    kind: NodeSet
    spec:
      controllerRef: {name: slurm}
      replicas: 1
      partition: {enabled: false}
      slurmd: {image: "ghcr.io/slinkyproject/slurmd:26.05-ubuntu26.04"}
      logfile: {image: "docker.io/library/alpine:latest"}
      template:
        metadata: {labels: $labels, annotations: $annotations}
        spec: {nodeSelector: $nodeSelector, tolerations: $tolerations}
  invalid:
    spec: {updateStrategy: {type: RollingUpdate, rollingUpdate: {maxUnavailable: 0}}} # it must be above zero
  ready: {field: status.readyReplicas, values: [1], seconds: 900}
