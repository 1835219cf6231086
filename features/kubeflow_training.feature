@conformance @requirement:kubeflow_training
Feature: Kubeflow distributed training
  The replicas of a training job find each other through the settings that the operator gives them, and the job completes.
  Where the cluster serves Kubeflow's Profiles, each job is submitted by an ordinary user of a Profile.

  # This is skipped for a release of Kubeflow that has no separate kind of job for TensorFlow.
  Scenario: A TensorFlow job's replicas find each other
    Given Kubeflow's training operator, in a release that has TensorFlow jobs
    When a TensorFlow job of 2 replicas is submitted
    Then its replicas connect to each other, using the addresses that the operator gives them
    And the job completes

  Scenario: A PyTorch job's replicas find each other
    Given Kubeflow's training operator
    When a PyTorch job of 2 replicas is submitted
    Then its replicas connect to each other, using the addresses that the operator gives them
    And the job completes
