@conformance @requirement:ai_service_metrics
Feature: AI service metrics
  The platform's own monitoring finds a new workload, and collects its metrics as the workload gave them.

  Background:
    Given a new model server that the platform's monitoring discovers

  @baseline
  Scenario: A counter rises by exactly the requests served
    Given its request counter stands at 0
    When it serves 37 requests
    Then its request counter stands at 37

  Scenario: Histograms and labels survive
    When it serves 37 requests
    Then the requests are counted under each model's exact name
    And the histogram of their sizes has every bucket, its sum and its count

  Scenario: A second replica is discovered too
    When a second replica starts
    Then monitoring has both of them
