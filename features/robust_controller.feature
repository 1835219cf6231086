@conformance @requirement:robust_controller
Feature: A robust AI operator
  An AI operator runs on the platform, validates its custom resources with an admission webhook, and turns them into running pods.
  The test asks the operator to run a small program. Its result depends on a random value, so it cannot be faked.

  Background:
    Given an AI operator

  @baseline
  Scenario: The operator's pods are healthy
    Then the operator's pods are ready, and are not restarting repeatedly

  @baseline
  Scenario: A resource is reconciled into work
    When a custom resource is created that asks the operator to run a test program
    Then a pod of that resource runs the program, and prints the expected result

  @baseline
  Scenario: The operator's own webhook refuses a bad resource
    Given the operator has an admission webhook for its custom resource
    Then a valid resource is accepted
    But a resource that fits the schema and is invalid is rejected by that webhook

  Scenario: A deleted child comes back
    Given a custom resource whose pod is running a test program
    When that pod, or the object that the operator created to run it, is deleted
    Then a new pod runs the program, and prints the expected result

  Scenario: Deleting a resource removes its children
    Given a custom resource whose pod is running a test program
    When the custom resource is deleted
    Then the resource's pods are deleted too
