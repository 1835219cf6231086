@conformance @requirement:dra_support
Feature: Dynamic Resource Allocation
  With Dynamic Resource Allocation (DRA), a pod claims accelerators by their attributes, not only by number.
  Its container must get exactly the devices that were allocated to its claim.
  The requirement asks only for the API. With no DRA driver for accelerators, the scenarios that need a device are
  skipped, and the report says that none was claimed.

  @baseline
  Scenario: The DRA API is served
    Then the cluster serves the DRA API, in its stable version from Kubernetes 1.34 on
    And a resource claim can be created and read back
    And so can a template for such claims
    And the API server accepts a pod that uses the claim

  Scenario: A container opens the very device allocated to its claim
    Given a DRA device for one ordinary pod
    When a pod claims 1 device
    Then its container can open the devices allocated to the claim, and no others
    And the same is true of a claim on each other sampled node

  Scenario: A claim for two devices gets both
    Given 2 free DRA devices on a node
    When a pod claims 2 devices
    Then its container can open the devices allocated to the claim, and no others

  Scenario: A selector picks the device that matches it
    Given all the free DRA devices of a node
    When a pod claims the last of those devices, selecting it by an attribute
    Then its container can open the selected device, and no others
    When that pod is deleted, and another selects the first of those devices
    Then its container can open the selected device, and no others

  Scenario: A claim that matches no device stays pending
    Given 1 free DRA device on a node
    When a pod claims a device by an attribute value that is nearly, but not quite, a device's
    Then the scheduler reports that it cannot allocate the claim
    But a second pod, which accepts any other value, gets a device
    And the first pod is still pending

  Scenario: A released device is allocated again
    Given all the free DRA devices of a node
    And a pod that is using the first of those devices
    When a second pod claims the same device
    Then the scheduler reports that it cannot allocate the claim
    And it keeps that pod pending for a while
    When the pod that is using the device is deleted
    Then the second pod's container can open that device
