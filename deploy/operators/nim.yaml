# The NVIDIA NIM Operator (written from release 3.1.2), judged by a NIMService's status and pods.
#
#   aiconform run -r robust_controller --config nim.yaml
#
# The namespace must exist, admit the operator's pods, and have two Secrets: ngc-secret, to pull from nvcr.io, and
# ngc-api-secret, with the key NGC_API_KEY. Each of three scenarios downloads the model and holds a GPU.
namespace: nim-service
timeouts: {lease: 7200} # with one GPU node, the three scenarios take turns

operator:
  name: NVIDIA NIM Operator
  namespace: nim-operator
  podLabels: {app.kubernetes.io/name: k8s-nim-operator}
  resource:
    apiVersion: apps.nvidia.com/v1alpha1
    kind: NIMService
    spec:
      image:
        repository: nvcr.io/nim/meta/llama-3.2-1b-instruct
        tag: "1.12.0"
        pullSecrets: [ngc-secret]
      authSecret: ngc-api-secret
      storage: {emptyDir: {}}
      replicas: 1
      resources: {limits: {nvidia.com/gpu: 1}}
      expose: {service: {type: ClusterIP, port: 8000}}
      labels: $labels
      annotations: $annotations
      nodeSelector: $nodeSelector
      tolerations: $tolerations
  invalid:
    spec: {storage: {sharedMemorySizeLimit: "0"}} # it must be above zero
  ready: {field: status.state, values: [Ready]}
  needsAccelerators: true
  webhookAdvice: Set operator.admissionController.enabled=true in its Helm chart, which needs cert-manager
