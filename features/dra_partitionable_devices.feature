@conformance @requirement:dra_partitionable_devices
Feature: Partitionable devices
  A device is offered whole and as overlapping partitions, and what is handed out never adds up to more than the device.

  Scenario: The published counters are complete
    Then every pool of partitionable devices has all its slices, and every counter that is consumed

  Scenario: Disjoint partitions run together, each seeing only its own
    Given an unused partitionable device
    And a pod that holds one of its partitions
    When a pod asks for a partition beside it
    Then both run, and each opens only its own partition

  Scenario Outline: A claim for <overlap> waits until the partition is released
    Given an unused partitionable device
    And a pod that holds one of its partitions
    When a pod asks for <overlap>
    Then the scheduler says that it cannot allocate it
    When the pod that holds the partition ends
    Then the pod that waited opens what it asked for

    Examples:
      | overlap                  |
      | an overlapping partition |
      | the whole device         |

  Scenario: Counters are never overdrawn
    Given an unused partitionable device
    When pods ask at once for more of it than there is
    Then some are placed, and together they stay within its counters
