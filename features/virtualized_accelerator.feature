@conformance @requirement:virtualized_accelerator
Feature: Virtualized accelerators
  Virtual devices are exposed, allocated and isolated the way physical fractions of a device are.

  Background:
    Given all of a node's free virtual accelerators

  @baseline
  Scenario: Each holder opens its own virtual device, and only holders open any
    When a pod for each of them opens what it was granted, and no more
    Then no two of them have the same device
    And a pod there that asks for none can open none

  @baseline
  Scenario: No more virtual devices are handed out than advertised
    When pods hold all of them at once
    And one more pod requests one there
    Then the scheduler keeps it waiting for lack of a device
    When one of the holders ends
    Then the pod that waited can open a device
