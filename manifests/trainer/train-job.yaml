apiVersion: trainer.kubeflow.org/v1alpha1
kind: TrainJob
metadata:
  name: $name
spec:
  runtimeRef: {kind: TrainingRuntime, name: $runtime}
  trainer:
    numNodes: $nodes
