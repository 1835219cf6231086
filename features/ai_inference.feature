@conformance @requirement:ai_inference
Feature: Traffic management for inference
  A gateway distributes real inference requests among model servers, by weight and by request header.
  A weighted split is judged on one sample of requests. The sample is large enough that a correct split fails less
  than 1 time in 100,000, and a split that is 8 percentage points off passes less than 1 time in 10,000.

  Background:
    Given a gateway in front of three model servers

  @baseline
  Scenario: Traffic is split by weight, and a zero weight gets none
    Given a route that gives the servers the weights 70, 30 and 0
    When 2500 inference requests are sent
    Then the server with weight 0 answers none of the requests
    And the other servers answer in proportion to their weights

  Scenario: Changed weights take effect
    Given a route that gives the servers the weights 80, 20 and 0
    And requests already pass through that route
    When the weights are changed to 0, 70 and 30
    And 2500 inference requests are sent
    Then the server with weight 0 answers none of the requests
    And the other servers answer in proportion to their weights

  @baseline
  Scenario: Requests are routed by an OpenAI header
    Given a route that sends requests for one OpenAI project to the second server, and all others to the first
    When requests are sent for that project, for another project and for no project
    Then the requests for that project reach the second server
    And the requests for another project reach the first server
    And the requests for no project reach the first server

  @advisory
  Scenario: A route's status follows its changes
    Given a route that gives the servers the weights 80, 20 and 0
    When the weights are changed to 50, 50 and 0
    Then the route's status shows that the gateway accepted the change
