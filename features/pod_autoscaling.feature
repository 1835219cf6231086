@conformance @requirement:pod_autoscaling
Feature: Pod autoscaling
  Pods that use accelerators are scaled up and down on a custom metric.
  Here the metric is a model server's queue depth, which is the number of requests that are waiting.

  # The low depth is far below the target, because a pod that is scraped several times is counted several times.
  @baseline
  Scenario: Replicas that hold accelerators follow a custom metric up and down
    Given an autoscaled model server on an accelerator, with a queue depth of 1 and a target of 10
    Then the model server stays at 1 replica
    When the queue depth becomes 47
    Then the model server scales to 2 replicas
    When the queue depth becomes 1
    Then the model server scales to 1 replica

  # These replicas need no accelerator. The load calls for 3 of them, or more if their pods are counted several times.
  Scenario: The number of replicas is in proportion to the metric
    Given an autoscaled model server that may have 8 replicas, with a queue depth of 7 and a target of 1000
    Then the autoscaler reads that queue depth
    When the load becomes 2300
    Then the model server settles at as many replicas as that load needs
