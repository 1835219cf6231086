@conformance @requirement:driver_runtime_management
Feature: Driver and runtime management
  Anyone can find out which accelerator driver and runtime a node has, and what they find is true.

  Scenario Outline: Every accelerator node advertises its <part> version
    Then each accelerator node names its <part> version

    Examples:
      | part    |
      | driver  |
      | runtime |

  @baseline
  Scenario: The advertised versions are those that a container sees
    Given the versions that the accelerator nodes advertise
    When a container that holds an accelerator reads its versions on each node
    Then they agree with all that its node advertises
