@conformance @requirement:workload_sandboxing
Feature: Workload sandboxing
  Untrusted code can be run on a kernel other than the node's, from which it cannot see the host or other pods.
  Its network is its own: it has none of their interfaces or addresses, and cannot reach what they serve on loopback.

  @baseline
  Scenario: A sandboxed pod has a kernel of its own
    Then a pod can be run on a kernel other than its node's
    And the same is true on the other sampled nodes that offer this sandbox

  @baseline
  Scenario Outline: A sandboxed pod cannot see the <things> of the host or a neighbour
    Given a pod can be run on a kernel other than its node's
    When a sandboxed pod searches for the host's data and for markers that other pods on its node have created
    Then it finds no <things> but its own

    Examples:
      | things    |
      | processes |
      | memory    |
      | files     |
      | network   |
