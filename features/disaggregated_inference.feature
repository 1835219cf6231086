@conformance @requirement:disaggregated_inference
Feature: Disaggregated inference
  The vendor's deployment reads a prompt in one instance and generates the answer in another, and each can grow alone.

  Background:
    Given the vendor's deployment with separate prefill and decode instances

  @baseline
  Scenario: One request passes through both phases
    When one request is sent while the deployment is idle
    Then the prefill instances count its prompt, and do not generate its answer
    And the decode instances generate its answer
    And where they count the prompt that they were handed, they were handed it

  Scenario: The phases scale independently
    Given the suite may scale it
    Then prefill gains a replica while decode stays as it is
    And decode gains a replica while prefill stays as it is
