@conformance @requirement:dra_support
Feature: Dynamic Resource Allocation
  A workload can ask for accelerators by what they are, not only by how many, and gets the very devices it was allocated.

  @baseline
  Scenario: The DRA API is served
    Then the cluster serves the DRA API, in its stable version from Kubernetes 1.34 on
    And the API stores a claim

  Scenario: A container opens the very device allocated to its claim
    Given 1 free DRA device on a node
    When a pod claims 1 device
    Then its container opens what was allocated to the claim, and nothing else

  Scenario: A claim for two devices gets both
    Given 2 free DRA devices on a node
    When a pod claims 2 devices
    Then its container opens what was allocated to the claim, and nothing else

  Scenario: A selector picks the device that matches it
    Given all the free DRA devices of a node
    When a pod claims the last of them by an attribute
    Then its container opens the chosen device
    When that pod ends, and another claims the first of them by an attribute
    Then its container opens the chosen device

  Scenario: A claim that matches no device stays pending
    Given 1 free DRA device on a node
    When a pod claims a device with an attribute value that none has
    Then the scheduler says that it cannot allocate the claim
    But a pod that claims any other value gets its device
    And the first pod still waits

  Scenario: A released device is allocated again
    Given all the free DRA devices of a node
    And a pod that holds the first of them
    When a second pod claims the same device
    Then the scheduler says that it cannot allocate the claim
    When the first pod ends
    Then the second pod's container opens that device
