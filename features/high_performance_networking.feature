@conformance @requirement:high_performance_networking
Feature: High-performance networking
  A workload can discover the cluster's network devices, request one as a second network interface, and send
  traffic over it.

  Background:
    Given at least two free network devices

  @baseline
  Scenario: A network device is found by its attributes
    When a pod requests one of the devices by its attributes
    Then the pod gets the requested device as a second network interface

  @baseline
  Scenario: Two pods exchange traffic over their second interfaces
    When two pods each get a second network interface, and one sends data to the other's second interface
    Then the data is sent back, and travels over the second interface in both directions
    And each of the two pods has the device that it requested, and no other
