apiVersion: kubeflow.org/v1
kind: PyTorchJob
metadata:
  name: $name
spec:
  runPolicy: {cleanPodPolicy: None} # the logs are the evidence
  pytorchReplicaSpecs:
    Master: {replicas: 1, restartPolicy: $restart, template: $template}
    Worker: {replicas: $workers, restartPolicy: Never, template: $template}
