apiVersion: kubeflow.org/v1
kind: TFJob
metadata:
  name: $name
spec:
  runPolicy: {cleanPodPolicy: None} # the logs are the evidence
  tfReplicaSpecs:
    Worker: {replicas: $workers, restartPolicy: Never, template: $template}
