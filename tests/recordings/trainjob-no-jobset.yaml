logs: {}
objects:
- apiVersion: trainer.kubeflow.org/v1alpha1
  kind: TrainJob
  metadata: {name: trainjob-meet}
  spec:
    managedBy: trainer.kubeflow.org/trainjob-controller
    runtimeRef: {apiGroup: trainer.kubeflow.org, kind: TrainingRuntime, name: sc1d9e9-runtime}
    suspend: false
    trainer: {numNodes: 2}
- apiVersion: v1
  kind: Event
  metadata: {name: trainjob-meet.18f69f5a7ade1617}
  involvedObject: {kind: TrainJob, name: trainjob-meet, uid: 1a57dd31-e7df-4090-8ed6-4287acb497e3, apiVersion: trainer.kubeflow.org/v1alpha1}
  type: Warning
  reason: TrainJobResourcesCreationFailed
  message: 'TrainJob resources reconciliation failed: Internal error occurred: failed calling webhook "mutate-jobset-x-k8s-io-v1alpha2-jobset.x-k8s.io":
    failed to call webhook: Post "https://jobset-webhook-service.jobset-system.svc:443/mutate-jobset-x-k8s-io-v1alpha2-jobset?timeout=10s":
    no endpoints available for service "jobset-webhook-service"'
