@conformance @requirement:pod_autoscaling
Feature: Pod autoscaling
  Pods that hold accelerators are scaled, in both directions, on a metric of the workload's own.

  # The low depth is far under the target, since an adapter adds up the copies of a pod that is scraped several times.
  @baseline
  Scenario: Replicas that hold accelerators follow a custom metric up and down
    Given an autoscaled model server on an accelerator, with a queue depth of 1 and a target of 10
    Then it stays at 1 replica
    When the queue depth becomes 47
    Then it scales to 2 replicas
    When the queue depth becomes 1
    Then it scales to 1 replica
