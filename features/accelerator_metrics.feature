@conformance @requirement:accelerator_metrics
Feature: Accelerator metrics
  Each accelerator's utilisation and memory use can be read from a standard endpoint, and they tell the truth.

  @baseline
  Scenario: Every device has utilisation and memory series
    Given an accelerator exporter
    Then the exporter on each node reports utilisation and memory for each of its devices

  Scenario: Values are sane for their units
    Given an accelerator exporter
    Then every utilisation and memory value is possible in its unit

  @baseline
  Scenario: Load on a device moves that device's series
    Given a pod that holds a known device and can load it
    Then that device's utilisation is low
    When the pod loads the device
    Then that device's utilisation is high
    When the load stops
    Then that device's utilisation is low

  @advisory
  Scenario: Temperature, power and interconnect are reported
    Given an accelerator exporter
    Then each device reports its temperature, power and interconnect traffic
