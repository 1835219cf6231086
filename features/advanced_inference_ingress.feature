@conformance @requirement:advanced_inference_ingress
Feature: Advanced inference ingress
  A gateway sends a request to the pool of servers for its model, and there to the server that is best placed to answer.
  Round robin passes a judgement of load less than 1 time in 100,000.

  @baseline
  Scenario: Requests are routed by model
    Given a gateway in front of two pools, each of two servers of its own model
    When 100 requests are sent for each model
    Then only the servers of a model answer for it

  Scenario: Traffic follows the load that the servers advertise
    Given a gateway in front of a pool of three servers
    When all but the first advertise a long queue and a full cache
    Then of 300 requests, the idle server answers more than an even split would give it
    When all but the last advertise a long queue and a full cache
    Then of 300 requests, the idle server answers more than an even split would give it
