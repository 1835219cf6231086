logs:
  random-search-jjnb9qd2-g99r7: ['aiconform s5a9110-4522f25c {"x": 0.8561569194352932, "score": 348615}', score=348615]
  random-search-kvwd4994-b9frm: ['aiconform s5a9110-4522f25c {"x": 0.2959720682350238, "score": 925175}', score=925175]
  random-search-c6nnjg85-7jhxw: ['aiconform s5a9110-4522f25c {"x": 0.6247650121563242, "score": 77570}', score=77570]
objects:
- apiVersion: kubeflow.org/v1beta1
  kind: Experiment
  metadata: {name: random-search}
  spec:
    algorithm: {algorithmName: random}
    maxTrialCount: 3
    metricsCollectorSpec:
      collector: {kind: StdOut}
    objective:
      metricStrategies:
      - {name: score, value: max}
      objectiveMetricName: score
      type: maximize
    parallelTrialCount: 3
    parameters:
    - feasibleSpace:
        distribution: uniform
        max: '0.9'
        min: '0.1'
      name: x
      parameterType: double
    resumePolicy: Never
    trialTemplate:
      failureCondition: status.conditions.#(type=="Failed")#|#(status=="True")#
      primaryContainerName: trial
      retain: true
      successCondition: status.conditions.#(type=="Complete")#|#(status=="True")#
      trialParameters:
      - {name: x, reference: x}
      trialSpec:
        apiVersion: batch/v1
        kind: Job
        spec: {backoffLimit: 0}
  status:
    conditions:
    - {message: Experiment is created, reason: ExperimentCreated, status: 'True', type: Created}
    - {message: Experiment is running, reason: ExperimentRunning, status: 'True', type: Running}
    currentOptimalTrial:
      observation: {}
    runningTrialList: [random-search-jjnb9qd2, random-search-kvwd4994, random-search-c6nnjg85]
    trials: 3
    trialsRunning: 3
- apiVersion: v1
  kind: Pod
  metadata:
    name: random-search-random-98f45cd78-kddr6
    uid: 48485045-a57c-4140-be12-0a78ebb9fab5
    labels: {aiconform.io/run: 4522f25c, katib.kubeflow.org/deployment: random-search-random, katib.kubeflow.org/experiment: random-search,
      katib.kubeflow.org/suggestion: random-search, sidecar.istio.io/inject: 'false'}
  spec:
    containers:
    - {name: suggestion, image: 'ghcr.io/kubeflow/katib/suggestion-goptuna:v0.19.0'}
  status:
    phase: Running
    containerStatuses:
    - name: suggestion
      state:
        running: {startedAt: '2027-01-01T10:37:01Z'}
      restartCount: 0
      image: ghcr.io/kubeflow/katib/suggestion-goptuna:v0.19.0
- apiVersion: kubeflow.org/v1beta1
  kind: Trial
  metadata: {name: random-search-jjnb9qd2}
  spec:
    parameterAssignments:
    - name: x
      value: '0.8561569194352932'
  status:
    conditions:
    - {message: Trial is running, reason: TrialRunning, status: 'True', type: Running}
- apiVersion: kubeflow.org/v1beta1
  kind: Trial
  metadata: {name: random-search-kvwd4994}
  spec:
    parameterAssignments:
    - name: x
      value: '0.2959720682350238'
  status:
    conditions:
    - {message: Trial is running, reason: TrialRunning, status: 'True', type: Running}
- apiVersion: kubeflow.org/v1beta1
  kind: Trial
  metadata: {name: random-search-c6nnjg85}
  spec:
    parameterAssignments:
    - name: x
      value: '0.6247650121563242'
  status:
    conditions:
    - {message: Trial is running, reason: TrialRunning, status: 'True', type: Running}
- apiVersion: v1
  kind: Pod
  metadata:
    name: random-search-jjnb9qd2-g99r7
    uid: aca9ea68-ebd5-4ffb-a810-ee73578b897e
    labels: {aiconform.io/role: trial, batch.kubernetes.io/job-name: random-search-jjnb9qd2, sidecar.istio.io/inject: 'false'}
  spec:
    containers:
    - name: trial
      image: docker.io/library/python:3.12-slim
      command: [sh, -c, <program>' s5a9110-4522f25c]
      env:
      - name: X
        value: '0.8561569194352932'
  status:
    phase: Succeeded
    containerStatuses:
    - name: trial
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:37:14Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Pod
  metadata:
    name: random-search-kvwd4994-b9frm
    uid: 28b03939-7d99-4eb4-97de-da70772f0f13
    labels: {aiconform.io/role: trial, batch.kubernetes.io/job-name: random-search-kvwd4994, sidecar.istio.io/inject: 'false'}
  spec:
    containers:
    - name: trial
      image: docker.io/library/python:3.12-slim
      command: [sh, -c, <program>' s5a9110-4522f25c]
      env:
      - name: X
        value: '0.2959720682350238'
  status:
    phase: Succeeded
    containerStatuses:
    - name: trial
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:37:14Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Pod
  metadata:
    name: random-search-c6nnjg85-7jhxw
    uid: 82728fd5-ad11-4824-86cd-bb3c55cde00b
    labels: {aiconform.io/role: trial, batch.kubernetes.io/job-name: random-search-c6nnjg85, sidecar.istio.io/inject: 'false'}
  spec:
    containers:
    - name: trial
      image: docker.io/library/python:3.12-slim
      command: [sh, -c, <program>' s5a9110-4522f25c]
      env:
      - name: X
        value: '0.6247650121563242'
  status:
    phase: Succeeded
    containerStatuses:
    - name: trial
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:37:14Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-random-98f45cd78-kddr6.18f69ee804af6772}
  involvedObject: {kind: Pod, name: random-search-random-98f45cd78-kddr6, uid: 48485045-a57c-4140-be12-0a78ebb9fab5, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/random-search-random-98f45cd78-kddr6 to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-jjnb9qd2-g99r7.18f69eeb129c8f99}
  involvedObject: {kind: Pod, name: random-search-jjnb9qd2-g99r7, uid: aca9ea68-ebd5-4ffb-a810-ee73578b897e, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/random-search-jjnb9qd2-g99r7 to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-kvwd4994-b9frm.18f69eeb1f453eaf}
  involvedObject: {kind: Pod, name: random-search-kvwd4994-b9frm, uid: 28b03939-7d99-4eb4-97de-da70772f0f13, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/random-search-kvwd4994-b9frm to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-c6nnjg85-7jhxw.18f69eeb27514dfa}
  involvedObject: {kind: Pod, name: random-search-c6nnjg85-7jhxw, uid: 82728fd5-ad11-4824-86cd-bb3c55cde00b, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/random-search-c6nnjg85-7jhxw to node-2
