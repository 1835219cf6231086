logs:
  random-search-27wplj94-xr26x: ['aiconform seb2099-0140cd8a {"x": 0.8561569194352932, "score": 302060}', score=302060]
  random-search-6rfvhbrc-xgtls: ['aiconform seb2099-0140cd8a {"x": 0.2959720682350238, "score": 511836}', score=511836]
  random-search-srvzsw49-67k9w: ['aiconform seb2099-0140cd8a {"x": 0.6247650121563242, "score": 111465}', score=111465]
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
      bestTrialName: random-search-6rfvhbrc
      observation:
        metrics:
        - latest: '511836'
          max: '511836'
          min: '511836'
          name: score
      parameterAssignments:
      - name: x
        value: '0.2959720682350238'
    succeededTrialList: [random-search-27wplj94, random-search-6rfvhbrc, random-search-srvzsw49]
    trials: 3
    trialsSucceeded: 3
- apiVersion: kubeflow.org/v1beta1
  kind: Trial
  metadata: {name: random-search-27wplj94}
  spec:
    parameterAssignments:
    - name: x
      value: '0.8561569194352932'
  status:
    conditions:
    - {message: 'Trial has succeeded. Job message: Reached expected number of succeeded pods', reason: 'TrialSucceeded. Job
        reason: CompletionsReached', status: 'True', type: Succeeded}
    observation:
      metrics:
      - latest: '302060'
        max: '302060'
        min: '302060'
        name: score
- apiVersion: kubeflow.org/v1beta1
  kind: Trial
  metadata: {name: random-search-6rfvhbrc}
  spec:
    parameterAssignments:
    - name: x
      value: '0.2959720682350238'
  status:
    conditions:
    - {message: 'Trial has succeeded. Job message: Reached expected number of succeeded pods', reason: 'TrialSucceeded. Job
        reason: CompletionsReached', status: 'True', type: Succeeded}
    observation:
      metrics:
      - latest: '511836'
        max: '511836'
        min: '511836'
        name: score
- apiVersion: kubeflow.org/v1beta1
  kind: Trial
  metadata: {name: random-search-srvzsw49}
  spec:
    parameterAssignments:
    - name: x
      value: '0.6247650121563242'
  status:
    conditions:
    - {message: 'Trial has succeeded. Job message: Reached expected number of succeeded pods', reason: 'TrialSucceeded. Job
        reason: CompletionsReached', status: 'True', type: Succeeded}
    observation:
      metrics:
      - latest: '111465'
        max: '111465'
        min: '111465'
        name: score
- apiVersion: v1
  kind: Pod
  metadata:
    name: random-search-27wplj94-xr26x
    uid: 9fa93ece-3d4a-4618-b9ac-e0d6bc418b8a
    labels: {aiconform.io/role: trial, aiconform.io/run: 0140cd8a, batch.kubernetes.io/job-name: random-search-27wplj94, katib.kubeflow.org/experiment: random-search,
      katib.kubeflow.org/trial: random-search-27wplj94, sidecar.istio.io/inject: 'false'}
  spec:
    containers:
    - name: trial
      image: docker.io/library/python:3.12-slim
      command: [sh, -c]
      args: [<program>' seb2099-0140cd8a 1>/var/log/katib/metrics.log 2>&1 && echo completed > /var/log/katib/$$$$.pid]
      env:
      - name: X
        value: '0.8561569194352932'
      - {name: KATIB_TRIAL_NAME}
    - {name: metrics-logger-and-collector, image: 'ghcr.io/kubeflow/katib/file-metrics-collector:v0.19.0'}
  status:
    phase: Succeeded
    containerStatuses:
    - name: metrics-logger-and-collector
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:36:39Z'}
      restartCount: 0
      image: ghcr.io/kubeflow/katib/file-metrics-collector:v0.19.0
    - name: trial
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:36:38Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Pod
  metadata:
    name: random-search-6rfvhbrc-xgtls
    uid: 4d803c5f-5739-4958-a672-329cd7804989
    labels: {aiconform.io/role: trial, aiconform.io/run: 0140cd8a, batch.kubernetes.io/job-name: random-search-6rfvhbrc, katib.kubeflow.org/experiment: random-search,
      katib.kubeflow.org/trial: random-search-6rfvhbrc, sidecar.istio.io/inject: 'false'}
  spec:
    containers:
    - name: trial
      image: docker.io/library/python:3.12-slim
      command: [sh, -c]
      args: [<program>' seb2099-0140cd8a 1>/var/log/katib/metrics.log 2>&1 && echo completed > /var/log/katib/$$$$.pid]
      env:
      - name: X
        value: '0.2959720682350238'
      - {name: KATIB_TRIAL_NAME}
    - {name: metrics-logger-and-collector, image: 'ghcr.io/kubeflow/katib/file-metrics-collector:v0.19.0'}
  status:
    phase: Succeeded
    containerStatuses:
    - name: metrics-logger-and-collector
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:36:39Z'}
      restartCount: 0
      image: ghcr.io/kubeflow/katib/file-metrics-collector:v0.19.0
    - name: trial
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:36:38Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Pod
  metadata:
    name: random-search-srvzsw49-67k9w
    uid: f903a670-6b88-4111-8847-50c6171c47a0
    labels: {aiconform.io/role: trial, aiconform.io/run: 0140cd8a, batch.kubernetes.io/job-name: random-search-srvzsw49, katib.kubeflow.org/experiment: random-search,
      katib.kubeflow.org/trial: random-search-srvzsw49, sidecar.istio.io/inject: 'false'}
  spec:
    containers:
    - name: trial
      image: docker.io/library/python:3.12-slim
      command: [sh, -c]
      args: [<program>' seb2099-0140cd8a 1>/var/log/katib/metrics.log 2>&1 && echo completed > /var/log/katib/$$$$.pid]
      env:
      - name: X
        value: '0.6247650121563242'
      - {name: KATIB_TRIAL_NAME}
    - {name: metrics-logger-and-collector, image: 'ghcr.io/kubeflow/katib/file-metrics-collector:v0.19.0'}
  status:
    phase: Succeeded
    containerStatuses:
    - name: metrics-logger-and-collector
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:36:39Z'}
      restartCount: 0
      image: ghcr.io/kubeflow/katib/file-metrics-collector:v0.19.0
    - name: trial
      state:
        terminated: {exitCode: 0, reason: Completed, startedAt: '2027-01-01T10:36:39Z'}
      restartCount: 0
      image: docker.io/library/python:3.12-slim
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-random-6cc55f57f8-8x4zb.18f69edf6aa7e944}
  involvedObject: {kind: Pod, name: random-search-random-6cc55f57f8-8x4zb, uid: 9bb8f44e-a144-4f29-8230-101e327740a7, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/random-search-random-6cc55f57f8-8x4zb to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-27wplj94-xr26x.18f69ee27216e22b}
  involvedObject: {kind: Pod, name: random-search-27wplj94-xr26x, uid: 9fa93ece-3d4a-4618-b9ac-e0d6bc418b8a, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/random-search-27wplj94-xr26x to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-6rfvhbrc-xgtls.18f69ee27e8e05fe}
  involvedObject: {kind: Pod, name: random-search-6rfvhbrc-xgtls, uid: 4d803c5f-5739-4958-a672-329cd7804989, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/random-search-6rfvhbrc-xgtls to node-2
- apiVersion: v1
  kind: Event
  metadata: {name: random-search-srvzsw49-67k9w.18f69ee284284d69}
  involvedObject: {kind: Pod, name: random-search-srvzsw49-67k9w, uid: f903a670-6b88-4111-8847-50c6171c47a0, apiVersion: v1}
  type: Normal
  reason: Scheduled
  message: Successfully assigned kf-conformance/random-search-srvzsw49-67k9w to node-2
