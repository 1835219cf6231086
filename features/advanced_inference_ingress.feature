@conformance @requirement:advanced_inference_ingress
Feature: Advanced inference ingress
  A gateway sends each request to the pool of servers for its model, and prefers the least loaded server in that pool.
  A gateway that ignores load and spreads requests evenly passes the load scenario less than 1 time in 100,000.

  @baseline
  Scenario: Requests are routed by model
    Given a gateway in front of two models, each served by its own pool of two servers
    When 400 requests are sent for each model, half of them after a pause
    Then no request is answered by a server of another model
    And no server answers for a model whose name only nearly matches

  Scenario: Traffic follows the load that the servers advertise
    Given a gateway in front of a pool of three model servers
    When all servers except the first report a long queue and a full cache
    Then the idle server answers clearly more than an even share of 300 requests
    When all servers except the second report a long queue and a full cache
    Then the idle server answers clearly more than an even share of 300 requests
    When all servers except the last report a long queue and a full cache
    Then the idle server answers clearly more than an even share of 300 requests
