@conformance @requirement:driver_runtime_management
Feature: Driver and runtime management
  Anyone can find out which accelerator driver and runtime a node has, and what they find is true.

  Background:
    Given the versions that the accelerator nodes advertise

  Scenario: Every accelerator node advertises its versions
    Then each of them names its driver version
    And each of them names its runtime version

  Scenario: The advertised versions are those that a container sees
    When a container that holds an accelerator reads its versions on each node
    Then they agree with all that its node advertises
