@conformance @requirement:high_performance_networking
Feature: High-performance networking
  A workload can find out which network devices there are, and have one as a second interface that carries its traffic.

  Background:
    Given free network devices

  @baseline
  Scenario: A network device is found by its attributes
    When a pod asks for one of them by its attributes
    Then it gets that very device, as a second interface

  @baseline
  Scenario: Two pods exchange traffic over their second interfaces
    When two pods each get a second interface, and one sends data to the other's
    Then the data comes back, and passes over the second interface both ways
