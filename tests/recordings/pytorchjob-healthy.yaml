logs:
  pytorchjob-meet-worker-0: ['aiconform sf250cd-174d53a4 {"source": "MASTER_ADDR", "rank": 1, "size": 2, "waiting": "has not
      connected with any other replica"}', 'aiconform sf250cd-174d53a4 {"source": "MASTER_ADDR", "rank": 1, "size": 2, "met":
      [0]}']
  pytorchjob-meet-master-0: ['aiconform sf250cd-174d53a4 {"source": "MASTER_ADDR", "rank": 0, "size": 2, "waiting": "has not
      connected with any other replica"}', 'aiconform sf250cd-174d53a4 {"source": "MASTER_ADDR", "rank": 0, "size": 2, "met":
      [1]}']
objects:
- apiVersion: kubeflow.org/v1
  kind: PyTorchJob
  metadata: {name: pytorchjob-meet}
  spec:
    pytorchReplicaSpecs:
      Master: {replicas: 1, restartPolicy: Never}
      Worker: {replicas: 1, restartPolicy: Never}
    runPolicy: {cleanPodPolicy: None, suspend: false}
  status:
    conditions:
    - {message: PyTorchJob pytorchjob-meet is created., reason: PyTorchJobCreated, status: 'True', type: Created}
    - {message: PyTorchJob pytorchjob-meet is running., reason: PyTorchJobRunning, status: 'False', type: Running}
    - {message: PyTorchJob pytorchjob-meet is successfully completed., reason: PyTorchJobSucceeded, status: 'True', type: Succeeded}
    replicaStatuses:
      Master: {selector: 'training.kubeflow.org/job-name=pytorchjob-meet,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=master',
        succeeded: 1}
      Worker: {selector: 'training.kubeflow.org/job-name=pytorchjob-meet,training.kubeflow.org/operator-name=pytorchjob-controller,training.kubeflow.org/replica-type=worker',
        succeeded: 1}
- apiVersion: v1
  kind: Pod
  metadata:
    name: pytorchjob-meet-worker-0
    uid: a5915b92-492d-46da-b112-868959e3d4ab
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
      command: [python3, -c, <program>, sf250cd-174d53a4]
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
    phase: Running
    initContainerStatuses:
    - name: init-pytorch
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:57:45Z'}
      restartCount: 0
      image: docker.io/library/alpine:3.10
    containerStatuses:
    - name: pytorch
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:57:49Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Pod
  metadata:
    name: pytorchjob-meet-master-0
    uid: 4c89cf98-7c6e-4f38-8762-80dd572290f3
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
      command: [python3, -c, <program>, sf250cd-174d53a4]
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
    phase: Succeeded
    containerStatuses:
    - name: pytorch
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:57:45Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Event
  metadata: {name: pytorchjob-meet.18f6a009400e4fa0}
  involvedObject: {kind: PyTorchJob, name: pytorchjob-meet, uid: abb34b36-5234-4478-bcf3-05ca0b441801, apiVersion: kubeflow.org/v1}
  type: Warning
  reason: SetPodTemplateRestartPolicy
  message: Restart policy in pod template will be overwritten by restart policy in replica spec
- apiVersion: v1
  kind: Event
  metadata: {name: pytorchjob-meet-worker-0.18f6a0095ae4078f}
  involvedObject: {kind: Pod, name: pytorchjob-meet-worker-0, uid: a5915b92-492d-46da-b112-868959e3d4ab, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/pytorchjob-meet-worker-0 to node-1
- apiVersion: v1
  kind: Event
  metadata: {name: pytorchjob-meet-master-0.18f6a0098dabb7fd}
  involvedObject: {kind: Pod, name: pytorchjob-meet-master-0, uid: 4c89cf98-7c6e-4f38-8762-80dd572290f3, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/pytorchjob-meet-master-0 to node-1
