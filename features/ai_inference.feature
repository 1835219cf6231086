@conformance @requirement:ai_inference
Feature: Traffic management for inference
  A gateway distributes real inference requests among model servers, by weight and by request header.
  A weighted split is judged on one sample of requests. The sample is large enough that a correct split fails less
  than 1 time in 100,000, and a split that is 8 percentage points off passes less than 1 time in 10,000.
  Up to 1% of requests may fail. A sample that has errors grows until it shows their rate: a steady 1.2% passes, and a
  steady 0.8% fails, less than 1 time in 10,000.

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
    And 2500 inference requests are sent, and after a pause 500 on new connections and 500 on a single one
    Then the server with weight 0 answers none of the requests
    And the other servers answer in proportion to their weights
    And the requests after the pause are split by those weights too

  @baseline
  Scenario: Requests are routed by an OpenAI header
    Given a route that sends requests for one OpenAI project to the second server, and all others to the first
    When requests are sent for that project, for another project and for no project
    Then the requests for that project reach the second server
    And the requests for another project reach the first server
    And the requests for no project reach the first server

  Scenario: A header must match exactly, in every request
    Given a route that sends requests for one OpenAI project to the second server, and all others to the first
    When requests are sent for projects with similar names, and after a pause for several projects on one connection
    Then only the requests for that very project reach the second server

  @advisory
  Scenario: A route's status follows its changes
    Given a route that gives the servers the weights 80, 20 and 0
    When the weights are changed to 50, 50 and 0
    Then the route's status shows that the gateway accepted the change

  @advisory
  Scenario: A header's value is case-sensitive
    Given a route that sends requests for one OpenAI project to the second server, and all others to the first
    When requests are sent for that project, and for one with the same name in capitals
    Then only the requests for that very project reach the second server

  @advisory
  Scenario: Tokens arrive as they are made
    Given a route that gives the servers the weights 1, 1 and 1
    When replies of 16 tokens are streamed, and a server makes each token only once the client has the one before
    Then every token arrives promptly, in order and unchanged

  @advisory
  Scenario: A prompt of 1 MB arrives whole
    Given a route that gives the servers the weights 1, 1 and 1
    When requests with a body of 1000000 bytes are sent
    Then the servers receive the prompts whole and unchanged
