@conformance @requirement:ai_service_metrics
Feature: AI service metrics
  The platform's monitoring system discovers a new workload, and collects its metrics without losing or changing any.

  Background:
    Given a new model server that the platform's monitoring system has discovered

  @baseline
  Scenario: A counter rises by exactly the requests served
    Given the monitoring system reports that the server has served 0 requests
    When the server serves 37 requests
    Then the monitoring system reports that the server has served 37 requests

  @baseline
  Scenario: A gauge is followed up and down
    When the server serves 37 requests
    Then the monitoring system follows its average queue depth to 1250, to 2.75 and to 0
    And the monitoring system reports that the server has served 37 requests

  Scenario: Histograms and labels survive
    When the server serves 37 requests
    Then the monitoring system reports each model's request count under that model's exact name
    And it reports the histogram of request sizes with the correct buckets, sum and count

  Scenario: A second replica is discovered too
    When a second replica of the server starts
    Then the monitoring system collects metrics from both replicas
    And it reports each replica's own queue depth when they differ
