@conformance @requirement:robust_controller
Feature: A robust AI operator
  An operator with its own kind of resource runs, guards that resource with a webhook, and turns it into real work.

  Background:
    Given an AI operator

  @baseline
  Scenario: The operator's pods are healthy
    Then its pods are ready, and are not restarting

  @baseline
  Scenario: A resource is reconciled into work
    When one of its resources is created, with a nonce
    Then a pod of that resource prints the proof of the nonce

  @baseline
  Scenario: The operator's own webhook refuses a bad resource
    Given it has a webhook for its resource
    Then a good resource is accepted
    But its twin, which only the schema allows, is refused by that webhook

  Scenario: A deleted child comes back
    Given one of its resources, at work
    When the child that runs the work is deleted
    Then a new pod prints the proof of the nonce

  Scenario: Deleting a resource removes its children
    Given one of its resources, at work
    When the resource is deleted
    Then its pods go too
