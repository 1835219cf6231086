@conformance @requirement:disaggregated_inference
Feature: Disaggregated inference
  The vendor's deployment processes a prompt in one instance (prefill) and generates the answer in another (decode).
  Each of these two phases can be scaled without the other.

  Background:
    Given the vendor's deployment with separate prefill and decode instances

  @baseline
  Scenario: One request passes through both phases
    When one request is sent while the deployment is idle
    Then the prefill instances process the prompt, and do not generate the answer
    And the decode instances generate the answer
    And the decode instances receive the processed prompt from prefill, if their metrics track such transfers

  Scenario: The phases scale independently
    Given the config allows scaling the deployment
    Then prefill can gain a replica while decode stays unchanged
    And decode can gain a replica while prefill stays unchanged
