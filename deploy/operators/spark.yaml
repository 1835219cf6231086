# Kubeflow's Spark Operator (written from release 2.5.2), judged by a SparkApplication's status and pods.
#
#   aiconform run -r robust_controller --config spark.yaml
#
# The namespace must be one of spark.jobNamespaces in the operator's chart, which creates the driver's ServiceAccount
# there. The driver runs to completion, so the scenario that deletes a child is skipped, with a finding.
namespace: default

operator:
  name: Spark Operator
  namespace: spark-operator
  podLabels: {app.kubernetes.io/name: spark-operator} # the controller's pod and the webhook's
  resource:
    apiVersion: sparkoperator.k8s.io/v1beta2
    kind: SparkApplication
    spec:
      type: Scala
      mode: cluster
      sparkVersion: 4.0.4
      image: docker.io/apache/spark:4.0.4
      mainApplicationFile: local:///opt/spark/examples/jars/spark-examples.jar
      mainClass: org.apache.spark.examples.SparkPi
      arguments: ["10"]
      executor:
        instances: 1
        cores: 1
        memory: 512m
        labels: $labels
        annotations: $annotations
        nodeSelector: $nodeSelector
        tolerations: $tolerations
        securityContext: &restricted
          runAsNonRoot: true
          runAsUser: 185
          allowPrivilegeEscalation: false
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}
      driver:
        serviceAccount: spark-operator-spark
        cores: 1
        memory: 512m
        labels: $labels
        annotations: $annotations
        nodeSelector: $nodeSelector
        tolerations: $tolerations
        securityContext: *restricted
  invalid:
    spec: {nodeSelector: {kubernetes.io/os: linux}} # not allowed beside the driver's own
  ready: {field: status.applicationState.state, values: [COMPLETED], seconds: 900}
  webhookAdvice: Set webhook.enable=true in its Helm chart
