@conformance @requirement:dra_partitionable_devices
Feature: Partitionable devices
  A driver can advertise one physical device both whole and as partitions, some of which overlap.
  Shared counters record the device's capacity, such as its memory, and how much of it each partition consumes.
  The partitions that are allocated at one time must never add up to more than the device.

  Scenario: The published counters are complete
    Then every pool of partitionable devices is fully published, with every counter that its partitions consume

  Scenario: Disjoint partitions run together, each seeing only its own
    Given an unused partitionable device
    And a pod that is using one of its partitions
    When a second pod claims a partition that does not overlap the first
    Then both pods run, and each can open only its own partition
    And the same is true of a partitionable device on each other sampled node

  Scenario Outline: A claim for <overlap> waits until the partition is released
    Given an unused partitionable device
    And a pod that is using one of its partitions
    When another pod claims <overlap>
    Then the scheduler reports that it cannot allocate that pod's claim
    When the pod that is using the partition is deleted
    Then the pending pod starts, and can open only what it claimed

    Examples:
      | overlap                  |
      | an overlapping partition |
      | the whole device         |

  Scenario: Counters are never overdrawn
    Given an unused partitionable device
    When several pods at once claim partitions that add up to more than the device
    Then only some of the pods are scheduled, and their partitions together fit in the device
    And each of those can open only its own partition
