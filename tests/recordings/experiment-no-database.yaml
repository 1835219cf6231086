logs:
  random-search-7n5bp85q-csmpx: ['aiconform s3ea200-3ab6ab19 {"x": 0.8561569194352932, "score": 143752}', score=143752]
  random-search-jg69ss4p-vg9w2: ['aiconform s3ea200-3ab6ab19 {"x": 0.2959720682350238, "score": 674168}', score=674168]
  random-search-wpdwx5gb-tv79m: ['aiconform s3ea200-3ab6ab19 {"x": 0.6247650121563242, "score": 669197}', score=669197]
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
    - {message: Experiment is running, reason: ExperimentRunning, status: 'False', type: Running}
    - {message: Experiment has succeeded because max trial count has reached, reason: ExperimentMaxTrialsReached, status: 'True',
      type: Succeeded}
    currentOptimalTrial:
      observation: {}
    failedTrialList: [random-search-7n5bp85q, random-search-jg69ss4p, random-search-wpdwx5gb]
    trials: 3
    trialsFailed: 3
- apiVersion: kubeflow.org/v1beta1
  kind: Trial
  metadata: {name: random-search-7n5bp85q}
  spec:
    parameterAssignments:
    - name: x
      value: '0.8561569194352932'
  status:
    conditions:
    - {message: 'Trial has failed. Job message: Job has reached the specified backoff limit', reason: 'TrialFailed. Job reason:
        BackoffLimitExceeded', status: 'True', type: Failed}
- apiVersion: kubeflow.org/v1beta1
  kind: Trial
  metadata: {name: random-search-jg69ss4p}
  spec:
    parameterAssignments:
    - name: x
      value: '0.2959720682350238'
  status:
    conditions:
    - {message: 'Trial has failed. Job message: Job has reached the specified backoff limit', reason: 'TrialFailed. Job reason:
        BackoffLimitExceeded', status: 'True', type: Failed}
- apiVersion: kubeflow.org/v1beta1
  kind: Trial
  metadata: {name: random-search-wpdwx5gb}
  spec:
    parameterAssignments:
    - name: x
      value: '0.6247650121563242'
  status:
    conditions:
    - {message: 'Trial has failed. Job message: Job has reached the specified backoff limit', reason: 'TrialFailed. Job reason:
        BackoffLimitExceeded', status: 'True', type: Failed}
- apiVersion: v1
  kind: Pod
  metadata:
    name: random-search-7n5bp85q-csmpx
    uid: 92d2ea5f-5609-428c-9706-387fdfdb6cc2
    labels: {aiconform.io/role: trial, aiconform.io/run: 3ab6ab19, batch.kubernetes.io/job-name: random-search-7n5bp85q, katib.kubeflow.org/experiment: random-search,
      katib.kubeflow.org/trial: random-search-7n5bp85q, sidecar.istio.io/inject: 'false'}
  spec:
    containers:
    - name: trial
      image: docker.io/library/python:3.12-slim
      command: [sh, -c]
      args: [<program>' s3ea200-3ab6ab19 1>/var/log/katib/metrics.log 2>&1 && echo completed > /var/log/katib/$$$$.pid]
      env:
      - name: X
        value: '0.8561569194352932'
      - {name: KATIB_TRIAL_NAME}
    - {name: metrics-logger-and-collector, image: 'ghcr.io/kubeflow/katib/file-metrics-collector:v0.19.0'}
  status:
    phase: Failed
    containerStatuses:
    - name: metrics-logger-and-collector
      state:
        terminated: {exitCode: 255, reason: Error, startedAt: '2027-01-01T10:38:45Z'}
      restartCount: 0
      image: ghcr.io/kubeflow/katib/file-metrics-collector:v0.19.0
    - name: trial
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:38:45Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Pod
  metadata:
    name: random-search-jg69ss4p-vg9w2
    uid: 490aba13-bbd5-4950-9f9d-45bcb44f6012
    labels: {aiconform.io/role: trial, aiconform.io/run: 3ab6ab19, batch.kubernetes.io/job-name: random-search-jg69ss4p, katib.kubeflow.org/experiment: random-search,
      katib.kubeflow.org/trial: random-search-jg69ss4p, sidecar.istio.io/inject: 'false'}
  spec:
    containers:
    - name: trial
      image: docker.io/library/python:3.12-slim
      command: [sh, -c]
      args: [<program>' s3ea200-3ab6ab19 1>/var/log/katib/metrics.log 2>&1 && echo completed > /var/log/katib/$$$$.pid]
      env:
      - name: X
        value: '0.2959720682350238'
      - {name: KATIB_TRIAL_NAME}
    - {name: metrics-logger-and-collector, image: 'ghcr.io/kubeflow/katib/file-metrics-collector:v0.19.0'}
  status:
    phase: Failed
    containerStatuses:
    - name: metrics-logger-and-collector
      state:
        terminated: {exitCode: 255, reason: Error, startedAt: '2027-01-01T10:38:45Z'}
      restartCount: 0
      image: ghcr.io/kubeflow/katib/file-metrics-collector:v0.19.0
    - name: trial
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:38:45Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Pod
  metadata:
    name: random-search-wpdwx5gb-tv79m
    uid: 2026f5cc-a99f-4536-898e-e3f03c312c49
    labels: {aiconform.io/role: trial, aiconform.io/run: 3ab6ab19, batch.kubernetes.io/job-name: random-search-wpdwx5gb, katib.kubeflow.org/experiment: random-search,
      katib.kubeflow.org/trial: random-search-wpdwx5gb, sidecar.istio.io/inject: 'false'}
  spec:
    containers:
    - name: trial
      image: docker.io/library/python:3.12-slim
      command: [sh, -c]
      args: [<program>' s3ea200-3ab6ab19 1>/var/log/katib/metrics.log 2>&1 && echo completed > /var/log/katib/$$$$.pid]
      env:
      - name: X
        value: '0.6247650121563242'
      - {name: KATIB_TRIAL_NAME}
    - {name: metrics-logger-and-collector, image: 'ghcr.io/kubeflow/katib/file-metrics-collector:v0.19.0'}
  status:
    phase: Failed
    containerStatuses:
    - name: metrics-logger-and-collector
      state:
        terminated: {exitCode: 255, reason: Error, startedAt: '2027-01-01T10:38:45Z'}
      restartCount: 0
      image: ghcr.io/kubeflow/katib/file-metrics-collector:v0.19.0
    - name: trial
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:38:45Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-random-f4b747b44-n47ts.18f69efd119c511b}
  involvedObject: {kind: Pod, name: random-search-random-f4b747b44-n47ts, uid: 992f7bd3-b4be-47af-8e15-e2662171607c, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/random-search-random-f4b747b44-n47ts to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-7n5bp85q-csmpx.18f69f001d2f6bec}
  involvedObject: {kind: Pod, name: random-search-7n5bp85q-csmpx, uid: 92d2ea5f-5609-428c-9706-387fdfdb6cc2, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/random-search-7n5bp85q-csmpx to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-jg69ss4p-vg9w2.18f69f00278ad1d1}
  involvedObject: {kind: Pod, name: random-search-jg69ss4p-vg9w2, uid: 490aba13-bbd5-4950-9f9d-45bcb44f6012, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/random-search-jg69ss4p-vg9w2 to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-wpdwx5gb-tv79m.18f69f002d312ebf}
  involvedObject: {kind: Pod, name: random-search-wpdwx5gb-tv79m, uid: 2026f5cc-a99f-4536-898e-e3f03c312c49, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/random-search-wpdwx5gb-tv79m to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-7n5bp85q.18f69f027a530dce}
  involvedObject: {kind: Job, name: random-search-7n5bp85q, uid: d8018551-eca6-497b-baff-552f1116ec3a, apiVersion: batch/v1}
  type: Warning
  reason: BackoffLimitExceeded
  message: Job has reached the specified backoff limit
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-wpdwx5gb.18f69f02b56f3fc3}
  involvedObject: {kind: Job, name: random-search-wpdwx5gb, uid: fd37c7fc-4115-4c93-b336-f5415f116c3b, apiVersion: batch/v1}
  type: Warning
  reason: BackoffLimitExceeded
  message: Job has reached the specified backoff limit
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-jg69ss4p.18f69f02b99887fc}
  involvedObject: {kind: Job, name: random-search-jg69ss4p, uid: 9229b38f-d8c6-480d-ae47-b9b73af595bc, apiVersion: batch/v1}
  type: Warning
  reason: BackoffLimitExceeded
  message: Job has reached the specified backoff limit
