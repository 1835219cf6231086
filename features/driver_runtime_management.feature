@conformance @requirement:driver_runtime_management
Feature: Driver and runtime management
  Each accelerator node advertises the versions of its accelerator driver and runtime.
  Those versions must be the ones that a container on the node really gets.

  Scenario Outline: Every accelerator node advertises its <part> version
    Then each accelerator node advertises its <part> version through the Kubernetes API

    Examples:
      | part    |
      | driver  |
      | runtime |

  @baseline
  Scenario: The advertised versions are those that a container sees
    Given the versions that the accelerator nodes advertise
    When a container with an accelerator reads the driver and runtime versions on each sampled node
    Then the versions that each container reads match all those that its node advertises
