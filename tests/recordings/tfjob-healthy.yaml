logs:
  tfjob-meet-worker-0: ['aiconform sf250cc-174d53a4 {"source": "TF_CONFIG", "rank": 0, "size": 2, "waiting": "cannot reach
      tfjob-meet-worker-1.kf-conformance.svc:2222: [Errno -3] Temporary failure in name resolution", "unresolved": true}',
    'aiconform sf250cc-174d53a4 {"source": "TF_CONFIG", "rank": 0, "size": 2, "met": [1]}']
  tfjob-meet-worker-1: ['aiconform sf250cc-174d53a4 {"source": "TF_CONFIG", "rank": 1, "size": 2, "waiting": "has not connected
      with any other replica"}', 'aiconform sf250cc-174d53a4 {"source": "TF_CONFIG", "rank": 1, "size": 2, "met": [0]}']
objects:
- apiVersion: kubeflow.org/v1
  kind: TFJob
  metadata: {name: tfjob-meet}
  spec:
    runPolicy: {cleanPodPolicy: None, suspend: false}
    tfReplicaSpecs:
      Worker: {replicas: 2, restartPolicy: Never}
  status:
    conditions:
    - {message: TFJob tfjob-meet is created., reason: TFJobCreated, status: 'True', type: Created}
    - {message: TFJob kf-conformance/tfjob-meet is running., reason: TFJobRunning, status: 'False', type: Running}
    - {message: TFJob kf-conformance/tfjob-meet successfully completed., reason: TFJobSucceeded, status: 'True', type: Succeeded}
    replicaStatuses:
      Worker: {succeeded: 2}
- apiVersion: v1
  kind: Pod
  metadata:
    name: tfjob-meet-worker-0
    uid: 790ca08e-abc9-4973-a087-c580eb0edd18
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
      command: [python3, -c, <program>, sf250cc-174d53a4]
      env:
      - {name: TF_CONFIG, value: '{"cluster":{"worker":["tfjob-meet-worker-0.kf-conformance.svc:2222","tfjob-meet-worker-1.kf-conformance.svc:2222"]},"task":{"type":"worker","index":0},"environment":"cloud"}'}
  status:
    phase: Succeeded
    containerStatuses:
    - name: tensorflow
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:57:45Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Pod
  metadata:
    name: tfjob-meet-worker-1
    uid: 6827c3b7-7518-45f0-b7f8-028dc3c34baa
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
      command: [python3, -c, <program>, sf250cc-174d53a4]
      env:
      - {name: TF_CONFIG, value: '{"cluster":{"worker":["tfjob-meet-worker-0.kf-conformance.svc:2222","tfjob-meet-worker-1.kf-conformance.svc:2222"]},"task":{"type":"worker","index":1},"environment":"cloud"}'}
  status:
    phase: Succeeded
    containerStatuses:
    - name: tensorflow
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:57:45Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Event
  metadata: {name: tfjob-meet.18f6a00938d641b7}
  involvedObject: {kind: TFJob, name: tfjob-meet, uid: 38aa20f6-9995-4ecf-ac07-9f85aad81499, apiVersion: kubeflow.org/v1}
  type: Warning
  reason: SetPodTemplateRestartPolicy
  message: Restart policy in pod template will be overwritten by restart policy in replica spec
- apiVersion: v1
  kind: Event
  metadata: {name: tfjob-meet-worker-0.18f6a009468802ba}
  involvedObject: {kind: Pod, name: tfjob-meet-worker-0, uid: 790ca08e-abc9-4973-a087-c580eb0edd18, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/tfjob-meet-worker-0 to node-1
- apiVersion: v1
  kind: Event
  metadata: {name: tfjob-meet-worker-1.18f6a00961d509c3}
  involvedObject: {kind: Pod, name: tfjob-meet-worker-1, uid: 6827c3b7-7518-45f0-b7f8-028dc3c34baa, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/tfjob-meet-worker-1 to node-1
