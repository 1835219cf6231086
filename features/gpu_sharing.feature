@conformance @requirement:gpu_sharing
Feature: Accelerator sharing
  A workload that does not need a whole accelerator can use part of one: either a partition, or a share of a device
  that several pods use at once. One way of sharing is enough, but every way that the cluster advertises must work.
  A partition, such as a MIG instance, counts as a device of its own. A share is, for example, a time slice.

  @baseline
  Scenario: Fixed partitions are schedulable, up to the advertised number
    Given all of a node's free fixed partitions
    When each is allocated to a pod, which can open only what it was allocated
    Then no two of those pods have the same device
    When one more pod requests an accelerator on that node
    Then that pod stays unscheduled because no device is free
    And pods open only their own partitions on each other sampled node, and of each other size

  @baseline
  Scenario: Partitions that are made on demand run side by side, up to the size of the device
    Given the cluster creates partitions on demand
    And an unused partitionable device
    And a pod that is using one of its partitions
    When a second pod claims a partition that does not overlap the first
    Then both pods run, and each can open only its own partition
    When another pod claims the whole device
    Then the scheduler reports that it cannot allocate that pod's claim

  @baseline
  Scenario: More pods than devices run on a shared device
    Given all the free shares of a node's shared accelerators
    When several pods each request one share
    Then at least two of the pods run on the same device at once
    And each can open only one device, and the shares are spread over all the devices that the node advertises
    And pods share a device in the same way on each other sampled node

  Scenario: A shared device takes no more pods than advertised
    Given all the free shares of a node's shared accelerators
    And there are few enough shares for the test to start a pod for each
    When several pods each request one share
    And one more pod requests an accelerator on that node
    Then that pod stays pending, because all the advertised shares are allocated
