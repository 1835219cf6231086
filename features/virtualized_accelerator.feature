@conformance @requirement:virtualized_accelerator
Feature: Virtualized accelerators
  Virtual accelerators, such as vGPUs, are advertised, allocated and isolated just as hardware partitions of a device are.

  Background:
    Given all of a node's free virtual accelerators

  @baseline
  Scenario: Each holder opens its own virtual device, and only holders open any
    When each is allocated to a pod, which can open only what it was allocated
    Then no two of those pods have the same device
    And a pod on that node that requests no accelerator cannot open any
    And all of that is true on each other sampled node with virtual accelerators

  @baseline
  Scenario: No more virtual devices are handed out than advertised
    When all of them are allocated to running pods at once
    And one more pod requests an accelerator on that node
    Then that pod stays unscheduled because no device is free
    When one of the running pods is deleted
    Then the waiting pod starts and can open a device
