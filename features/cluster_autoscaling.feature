@conformance @requirement:cluster_autoscaling
Feature: Cluster autoscaling
  A pod that waits for a type of accelerator brings a node of that type, and the node goes when it is no longer needed.

  @baseline
  Scenario: A pending pod brings a node of its accelerator type, which goes afterwards
    Given a node pool that the suite may grow
    When pods ask for its accelerator type until one has to wait
    Then a new node of that pool takes the pod
    And the pod opens an accelerator there
    When those pods end
    Then the pool shrinks to its size before
    And no other accelerator pool grew
