apiVersion: kubeflow.org/v1beta1
kind: Experiment
metadata:
  name: $name
spec:
  objective: {type: maximize, objectiveMetricName: score} # no goal, so only the trial count can end it
  algorithm: {algorithmName: random}
  maxTrialCount: $trials
  parallelTrialCount: $parallel
  parameters:
    - name: x
      parameterType: double
      feasibleSpace: {min: "0.1", max: "0.9"}
  trialTemplate:
    retain: true # the logs are the evidence
    primaryContainerName: trial
    trialParameters:
      - {name: x, reference: x}
    trialSpec:
      apiVersion: batch/v1
      kind: Job
      spec:
        backoffLimit: 0
        template: $template
