@conformance @requirement:cluster_autoscaling
Feature: Cluster autoscaling
  When a pod is pending for lack of an accelerator, the cluster adds a node with that type of accelerator.
  It removes the node when it is no longer needed.

  @baseline
  Scenario: A pending pod brings a node of its accelerator type, which goes afterwards
    Given an accelerator node pool that the config allows to grow
    When pods request the pool's accelerators until one cannot be scheduled
    Then a new node joins the pool, and the pending pod is scheduled on it
    And that pod can open its accelerator
    And the node stays while that pod uses it
    When those pods are deleted
    Then the pool shrinks to its original size
    And the pool did not add many more nodes than the pods needed
    And no other accelerator node pool has grown
