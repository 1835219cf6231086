@conformance @requirement:kubeflow_katib
Feature: Kubeflow hyperparameter tuning
  An experiment runs its trials, collects their results and names the best one.

  Scenario: A random search runs its trials and names the best
    Given Kubeflow's tuner
    When a random search of 3 trials is submitted
    Then it succeeds because its trial count is reached
    And all of its trials succeeded
    And its best trial is the one that printed the best score
