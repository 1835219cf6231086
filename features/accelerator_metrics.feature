@conformance @requirement:accelerator_metrics
Feature: Accelerator metrics
  The utilisation and memory use of each accelerator can be read from a Prometheus metrics endpoint.
  An exporter is the program that serves that endpoint. Low utilisation means 20% or less, and high means 50% or more.

  @baseline
  Scenario: Every device has utilisation and memory series
    Given an exporter of accelerator metrics
    Then the exporter on each node reports utilisation and memory for each of the node's accelerators

  Scenario: Values are sane for their units
    Given an exporter of accelerator metrics
    Then every utilisation and memory value is within the possible range for its unit

  @baseline
  Scenario: Load on a device moves that device's series
    Given a pod that is allocated an accelerator and can put load on it
    Then the reported utilisation of that accelerator is low
    When the pod puts load on the accelerator
    Then the reported utilisation of that accelerator is high
    When the load stops
    Then the reported utilisation of that accelerator is low

  # One pod loads an accelerator and allocates 1 GiB of its memory, while another keeps a neighbour idle. Then they swap.
  Scenario: On each node, load and memory use show on the right device only
    Given the accelerator nodes on which a pod can put load
    Then on each of them, utilisation and memory use follow a load from one accelerator to its neighbour, until it stops

  @advisory
  Scenario: Temperature, power and interconnect are reported
    Given an exporter of accelerator metrics
    Then the exporter reports temperature, power and interconnect traffic for each accelerator
