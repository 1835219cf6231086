@conformance @requirement:ai_inference
Feature: Traffic management for inference
  A Gateway API implementation steers real requests between model servers, by weight and by header.
  A split is judged on one sample, sized so that a correct split fails less than 1 time in 100,000,
  and one that is 8 points off passes less than 1 time in 10,000.

  Background:
    Given a gateway in front of three model servers

  @baseline
  Scenario: Traffic is split by weight, and a zero weight gets none
    Given a route that weighs them 70, 30 and 0
    When 2500 inference requests are sent
    Then the server with no weight answers none of them
    And the others' shares match their weights

  Scenario: Changed weights take effect
    Given a route that weighs them 80, 20 and 0
    And the route carries traffic
    When the weights are changed to 0, 70 and 30
    And 2500 inference requests are sent
    Then the server with no weight answers none of them
    And the others' shares match their weights

  @baseline
  Scenario: Requests are routed by an OpenAI header
    Given a route that sends one OpenAI project to the second server, and all else to the first
    When requests are sent for that project, for another project and for none
    Then those for that project reach the second server
    And those for another project reach the first server
    And those for no project reach the first server

  @advisory
  Scenario: A route's status follows its changes
    Given a route that weighs them 80, 20 and 0
    When the weights are changed to 50, 50 and 0
    Then the route's status accepts the change
