logs:
  trainjob-meet-node-0-0-vd42z: ['aiconform seab974-0de94049 {"source": "PET_MASTER_ADDR", "rank": 0, "size": 2, "waiting":
      "has not connected with any other replica"}', 'aiconform seab974-0de94049 {"source": "PET_MASTER_ADDR", "rank": 0, "size":
      2, "met": [1]}']
  trainjob-meet-node-0-1-6sk47: ['aiconform seab974-0de94049 {"source": "PET_MASTER_ADDR", "rank": 1, "size": 2, "waiting":
      "cannot reach trainjob-meet-node-0-0.trainjob-meet:29500: [Errno -3] Temporary failure in name resolution", "unresolved":
      true}', 'aiconform seab974-0de94049 {"source": "PET_MASTER_ADDR", "rank": 1, "size": 2, "met": [0]}']
objects:
- apiVersion: trainer.kubeflow.org/v1alpha1
  kind: TrainJob
  metadata: {name: trainjob-meet}
  spec:
    managedBy: trainer.kubeflow.org/trainjob-controller
    runtimeRef: {apiGroup: trainer.kubeflow.org, kind: TrainingRuntime, name: seab974-runtime}
    suspend: false
    trainer: {numNodes: 2}
  status:
    conditions:
    - {message: jobset completed successfully, reason: AllJobsCompleted, status: 'True', type: Complete}
    jobsStatus:
    - {active: 0, failed: 0, name: node, succeeded: 1, suspended: 0}
- apiVersion: v1
  kind: Pod
  metadata:
    name: trainjob-meet-node-0-0-vd42z
    uid: cceef18e-00e4-47ae-9a0f-5a46becca5b5
    labels:
      batch.kubernetes.io/job-completion-index: '0'
      batch.kubernetes.io/job-name: trainjob-meet-node-0
      jobset.sigs.k8s.io/jobset-name: trainjob-meet
      sidecar.istio.io/inject: 'false'
  spec:
    containers:
    - name: node
      image: docker.io/library/python:3.12-slim
      command: [python3, -c, <program>, seab974-0de94049]
      env:
      - name: PET_NNODES
        value: '2'
      - name: PET_NPROC_PER_NODE
        value: '1'
      - {name: PET_NODE_RANK}
      - {name: PET_MASTER_ADDR, value: trainjob-meet-node-0-0.trainjob-meet}
      - name: PET_MASTER_PORT
        value: '29500'
      - {name: JOB_COMPLETION_INDEX}
  status:
    phase: Succeeded
    containerStatuses:
    - name: node
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:44:57Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Pod
  metadata:
    name: trainjob-meet-node-0-1-6sk47
    uid: 8cae5044-8567-4cd0-b439-e46445b9d663
    labels:
      batch.kubernetes.io/job-completion-index: '1'
      batch.kubernetes.io/job-name: trainjob-meet-node-0
      jobset.sigs.k8s.io/jobset-name: trainjob-meet
      sidecar.istio.io/inject: 'false'
  spec:
    containers:
    - name: node
      image: docker.io/library/python:3.12-slim
      command: [python3, -c, <program>, seab974-0de94049]
      env:
      - name: PET_NNODES
        value: '2'
      - name: PET_NPROC_PER_NODE
        value: '1'
      - {name: PET_NODE_RANK}
      - {name: PET_MASTER_ADDR, value: trainjob-meet-node-0-0.trainjob-meet}
      - name: PET_MASTER_PORT
        value: '29500'
      - {name: JOB_COMPLETION_INDEX}
  status:
    phase: Succeeded
    containerStatuses:
    - name: node
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:44:57Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Event
  metadata: {name: trainjob-meet-node-0-0-vd42z.18f69f56d6516dc7}
  involvedObject: {kind: Pod, name: trainjob-meet-node-0-0-vd42z, uid: cceef18e-00e4-47ae-9a0f-5a46becca5b5, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/trainjob-meet-node-0-0-vd42z to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: trainjob-meet-node-0-1-6sk47.18f69f56db27fb6e}
  involvedObject: {kind: Pod, name: trainjob-meet-node-0-1-6sk47, uid: 8cae5044-8567-4cd0-b439-e46445b9d663, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/trainjob-meet-node-0-1-6sk47 to node-1
