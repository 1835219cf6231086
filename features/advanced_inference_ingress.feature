@conformance @requirement:advanced_inference_ingress
Feature: Advanced inference ingress
  A gateway sends each request to the pool of servers for its model, and prefers the least loaded server in that pool.
  A gateway that ignores load and spreads requests evenly passes the load scenario less than 1 time in 100,000.
  The requirement names routing by KV cache only as an example, so the scenarios that try one signal alone are advisory.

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

  @advisory
  Scenario: Traffic avoids a long queue when the KV caches are alike
    Given a gateway in front of a pool of two model servers
    When only the first server reports a long queue, and both report an empty KV cache
    Then the other server answers clearly more than half of 600 requests
    When only the second server reports a long queue, and both report an empty KV cache
    Then the other server answers clearly more than half of 600 requests

  @advisory
  Scenario: Traffic avoids a full KV cache when the queues are alike
    Given a gateway in front of a pool of two model servers
    When only the first server reports a full KV cache, and both report an empty queue
    Then the other server answers clearly more than half of 600 requests
    When only the second server reports a full KV cache, and both report an empty queue
    Then the other server answers clearly more than half of 600 requests

  @advisory
  Scenario: A conversation returns to the server that has its prefix cached
    Given a gateway in front of a pool of two model servers
    When 300 conversations are begun, and then continued in a random order
    Then each server gets back clearly more than half of the conversations that it began
