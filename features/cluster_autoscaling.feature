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
    When the pods on the old nodes are deleted
    Then the new node stays while its pod uses it
    When that pod is deleted, and no other scenario needs the new node
    Then the pool shrinks to its original size
    And the pool did not add many more nodes than the pods needed
    And no other accelerator node pool has grown
