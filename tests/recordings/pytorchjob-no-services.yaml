logs:
  pytorchjob-meet-master-0: ['aiconform sfd98df-069ca064 {"source": "MASTER_ADDR", "rank": 0, "size": 2, "waiting": "has not
      connected with any other replica"}']
objects:
- apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata: {name: pytorchjob-meet}
  spec:
    pytorchReplicaSpecs:
      Master: {replicas: 1, restartPolicy: Never}
      Worker: {replicas: 1, restartPolicy: Never}
    runPolicy: {cleanPodPolicy: None, suspend: false}
- apiVersion: v1
  kind: Pod
  metadata:
    name: pytorchjob-meet-master-0
    uid: 269673b4-1160-47e5-b558-76ce6c51ef26
    labels:
      sidecar.istio.io/inject: 'false'
      training.kubeflow.org/job-name: pytorchjob-meet
      training.kubeflow.org/job-role: master
      training.kubeflow.org/operator-name: pytorchjob-controller
      training.kubeflow.org/replica-index: '0'
      training.kubeflow.org/replica-type: master
  spec:
    containers:
    - name: pytorch
      image: docker.io/library/python:3.12-slim
      command: [python3, -c, <program>, sfd98df-069ca064]
      env:
      - name: PYTHONUNBUFFERED
        value: '1'
      - name: MASTER_PORT
        value: '23456'
      - name: PET_MASTER_PORT
        value: '23456'
      - {name: MASTER_ADDR, value: pytorchjob-meet-master-0}
      - {name: PET_MASTER_ADDR, value: pytorchjob-meet-master-0}
      - name: WORLD_SIZE
        value: '2'
      - name: RANK
        value: '0'
      - name: PET_NODE_RANK
        value: '0'
      - {name: PET_NPROC_PER_NODE, value: auto}
      - name: PET_NNODES
        value: '2'
  status:
    phase: Running
    containerStatuses:
    - name: pytorch
      state:
        running: {startedAt: '2027-01-01T10:44:17Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Pod
  metadata:
    name: pytorchjob-meet-worker-0
    uid: b5a9535d-bc05-4102-85a0-520bad385424
    labels:
      sidecar.istio.io/inject: 'false'
      training.kubeflow.org/job-name: pytorchjob-meet
      training.kubeflow.org/operator-name: pytorchjob-controller
      training.kubeflow.org/replica-index: '0'
      training.kubeflow.org/replica-type: worker
  spec:
    initContainers:
    - {name: init-pytorch, image: 'alpine:3.10'}
    containers:
    - name: pytorch
      image: docker.io/library/python:3.12-slim
      command: [python3, -c, <program>, sfd98df-069ca064]
      env:
      - name: PYTHONUNBUFFERED
        value: '1'
      - name: MASTER_PORT
        value: '23456'
      - name: PET_MASTER_PORT
        value: '23456'
      - {name: MASTER_ADDR, value: pytorchjob-meet-master-0}
      - {name: PET_MASTER_ADDR, value: pytorchjob-meet-master-0}
      - name: WORLD_SIZE
        value: '2'
      - name: RANK
        value: '1'
      - name: PET_NODE_RANK
        value: '1'
      - {name: PET_NPROC_PER_NODE, value: auto}
      - name: PET_NNODES
        value: '2'
  status:
    phase: Pending
    initContainerStatuses:
    - name: init-pytorch
      state:
        running: {startedAt: '2027-01-01T10:44:17Z'}
      restartCount: 0
      image: docker.io/library/alpine:3.10
    containerStatuses:
    - name: pytorch
      state:
        waiting: {reason: PodInitializing}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Event
  metadata: {name: pytorchjob-meet-master-0.18f69f4d94f7bd73}
  involvedObject: {kind: Pod, name: pytorchjob-meet-master-0, uid: 269673b4-1160-47e5-b558-76ce6c51ef26, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/pytorchjob-meet-master-0 to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: pytorchjob-meet.18f69f4d8d743e36}
  involvedObject: {kind: PyTorchJob, name: pytorchjob-meet, uid: 42fd31d5-12e5-43a0-bd12-f3071e340a4e, apiVersion: kubeflow.org/v1}
  type: Warning
  reason: SetPodTemplateRestartPolicy
  message: Restart policy in pod template will be overwritten by restart policy in replica spec
- apiVersion: v1
  kind: Event
  metadata: {name: pytorchjob-meet-worker-0.18f69f4d99da63ce}
  involvedObject: {kind: Pod, name: pytorchjob-meet-worker-0, uid: b5a9535d-bc05-4102-85a0-520bad385424, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/pytorchjob-meet-worker-0 to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: pytorchjob-meet.18f69f4d9453d762}
  involvedObject: {kind: PyTorchJob, name: pytorchjob-meet, uid: 42fd31d5-12e5-43a0-bd12-f3071e340a4e, apiVersion: kubeflow.org/v1}
  type: Warning
  reason: FailedCreateService
  message: 'Error creating: services "pytorchjob-meet-master-0" is forbidden: ValidatingAdmissionPolicy ''interop'' with binding
    ''interop'' denied request: failed expression: false'
- apiVersion: v1
  kind: Event
  metadata: {name: pytorchjob-meet.18f69f4d9a307606}
  involvedObject: {kind: PyTorchJob, name: pytorchjob-meet, uid: 42fd31d5-12e5-43a0-bd12-f3071e340a4e, apiVersion: kubeflow.org/v1}
  type: Warning
  reason: FailedCreateService
  message: 'Error creating: services "pytorchjob-meet-worker-0" is forbidden: ValidatingAdmissionPolicy ''interop'' with binding
    ''interop'' denied request: failed expression: false'
