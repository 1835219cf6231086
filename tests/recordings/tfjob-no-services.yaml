logs:
  tfjob-meet-worker-0: ['aiconform sfd98de-069ca064 {"source": "TF_CONFIG", "rank": 0, "size": 2, "waiting": "cannot reach
      tfjob-meet-worker-1.kf-conformance.svc:2222: [Errno -3] Temporary failure in name resolution", "unresolved": true}',
    'aiconform sfd98de-069ca064 {"source": "TF_CONFIG", "rank": 0, "size": 2, "waiting": "cannot reach tfjob-meet-worker-1.kf-conformance.svc:2222:
      [Errno -3] Temporary failure in name resolution", "unresolved": true}']
  tfjob-meet-worker-1: ['aiconform sfd98de-069ca064 {"source": "TF_CONFIG", "rank": 1, "size": 2, "waiting": "cannot reach
      tfjob-meet-worker-0.kf-conformance.svc:2222: [Errno -3] Temporary failure in name resolution", "unresolved": true}',
    'aiconform sfd98de-069ca064 {"source": "TF_CONFIG", "rank": 1, "size": 2, "waiting": "cannot reach tfjob-meet-worker-0.kf-conformance.svc:2222:
      [Errno -3] Temporary failure in name resolution", "unresolved": true}']
objects:
- apiVersion: kubeflow.org/v1
  kind: TFJob
  metadata: {name: tfjob-meet}
  spec:
    runPolicy: {cleanPodPolicy: None, suspend: false}
    tfReplicaSpecs:
      Worker: {replicas: 2, restartPolicy: Never}
- apiVersion: v1
  kind: Pod
  metadata:
    name: tfjob-meet-worker-0
    uid: f261f249-eb13-4413-9a15-dd95c2af49a4
    labels:
      sidecar.istio.io/inject: 'false'
      training.kubeflow.org/job-name: tfjob-meet
      training.kubeflow.org/job-role: master
      training.kubeflow.org/operator-name: tfjob-controller
      training.kubeflow.org/replica-index: '0'
      training.kubeflow.org/replica-type: worker
  spec:
    containers:
    - name: tensorflow
      image: docker.io/library/python:3.12-slim
      command: [python3, -c, <program>, sfd98de-069ca064]
      env:
      - {name: TF_CONFIG, value: '{"cluster":{"worker":["tfjob-meet-worker-0.kf-conformance.svc:2222","tfjob-meet-worker-1.kf-conformance.svc:2222"]},"task":{"type":"worker","index":0},"environment":"cloud"}'}
  status:
    phase: Running
    containerStatuses:
    - name: tensorflow
      state:
        running: {startedAt: '2027-01-01T10:44:17Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Pod
  metadata:
    name: tfjob-meet-worker-1
    uid: cba3b0ea-325e-4cae-9467-b62cc12bd0fc
    labels:
      sidecar.istio.io/inject: 'false'
      training.kubeflow.org/job-name: tfjob-meet
      training.kubeflow.org/operator-name: tfjob-controller
      training.kubeflow.org/replica-index: '1'
      training.kubeflow.org/replica-type: worker
  spec:
    containers:
    - name: tensorflow
      image: docker.io/library/python:3.12-slim
      command: [python3, -c, <program>, sfd98de-069ca064]
      env:
      - {name: TF_CONFIG, value: '{"cluster":{"worker":["tfjob-meet-worker-0.kf-conformance.svc:2222","tfjob-meet-worker-1.kf-conformance.svc:2222"]},"task":{"type":"worker","index":1},"environment":"cloud"}'}
  status:
    phase: Running
    containerStatuses:
    - name: tensorflow
      state:
        running: {startedAt: '2027-01-01T10:44:17Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Event
  metadata: {name: tfjob-meet.18f69f4d831946cf}
  involvedObject: {kind: TFJob, name: tfjob-meet, uid: 6158c582-65b9-46ab-9adb-01f30b2e7b89, apiVersion: kubeflow.org/v1}
  type: Warning
  reason: SetPodTemplateRestartPolicy
  message: Restart policy in pod template will be overwritten by restart policy in replica spec
- apiVersion: v1
  kind: Event
  metadata: {name: tfjob-meet-worker-0.18f69f4d85ae7371}
  involvedObject: {kind: Pod, name: tfjob-meet-worker-0, uid: f261f249-eb13-4413-9a15-dd95c2af49a4, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/tfjob-meet-worker-0 to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: tfjob-meet-worker-1.18f69f4d89fe29f9}
  involvedObject: {kind: Pod, name: tfjob-meet-worker-1, uid: cba3b0ea-325e-4cae-9467-b62cc12bd0fc, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/tfjob-meet-worker-1 to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: tfjob-meet.18f69f4d896b6c6c}
  involvedObject: {kind: TFJob, name: tfjob-meet, uid: 6158c582-65b9-46ab-9adb-01f30b2e7b89, apiVersion: kubeflow.org/v1}
  type: Warning
  reason: FailedCreateService
  message: 'Error creating: services "tfjob-meet-worker-0" is forbidden: ValidatingAdmissionPolicy ''interop'' with binding
    ''interop'' denied request: failed expression: false'
