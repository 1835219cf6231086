@conformance @requirement:gpu_sharing
Feature: Accelerator sharing
  Work that does not need a whole accelerator can have part of one. One strategy is enough, and each that is offered must work.

  @baseline
  Scenario: Fixed partitions are schedulable, up to the advertised number
    Given all of a node's free fixed partitions
    When a pod for each of them opens what it was granted, and no more
    Then no two of them have the same device
    When one more pod requests one there
    Then the scheduler keeps it waiting for lack of a device

  @baseline
  Scenario: Partitions that are made on demand run side by side, up to the size of the device
    Given partitions that are made on demand
    And an unused partitionable device
    And a pod that holds one of its partitions
    When a pod asks for a partition beside it
    Then both run, and each opens only its own partition
    When a pod asks for the whole device
    Then the scheduler says that it cannot allocate it

  @baseline
  Scenario: More pods than devices run on a shared device
    Given all of a node's free shares of an accelerator
    When pods each ask for a share of their own
    Then two of them run on the same device at once

  Scenario: A shared device takes no more pods than advertised
    Given all of a node's free shares of an accelerator
    And there are few enough shares to take them all
    When pods each ask for a share of their own
    And one more pod requests one there
    Then it waits, since the advertised shares are taken
