@conformance @requirement:kubeflow_katib
Feature: Kubeflow hyperparameter tuning
  A search runs several trials with different parameters, collects their scores and reports the best trial.
  Where the cluster serves Kubeflow's Profiles, the search is submitted by an ordinary user of a Profile.

  Scenario: A random search runs its trials and names the best
    Given Kubeflow's hyperparameter tuner
    When a random search of 3 trials is submitted
    Then the search succeeds after running that many trials
    And all of its trials succeeded
    And the trial that it reports as best is the one that printed the highest score
