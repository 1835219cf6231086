@conformance @requirement:robust_controller
Feature: A robust AI operator
  An AI operator runs on the platform, validates its custom resources with an admission webhook, and turns them into running pods.
  The test asks the operator to run a small program. Its result depends on a random value, so it cannot be faked.
  A resource does its work when one of its pods prints that result. If the operator cannot run a given program, the resource must
  instead report that it is ready or has succeeded, and own a pod that is ready or has succeeded. The report says that this proof is weaker.

  Background:
    Given an AI operator

  @baseline
  Scenario: The operator's pods are healthy
    Then the operator's pods are ready, and are not restarting repeatedly

  @baseline
  Scenario: A resource is reconciled into work
    When a custom resource is created
    Then a pod of that resource does its work
    And the resource's own status reports that it is ready, is running or has succeeded
    And as many pods do that work as the resource asks for

  @baseline
  Scenario: The operator's own webhook refuses a bad resource
    Given the operator has an admission webhook for its custom resource
    Then a valid resource is accepted
    But a resource that fits the schema and is invalid is rejected by that webhook

  Scenario: A deleted child comes back
    Given a custom resource whose pod does its work
    When that pod, or the object that the operator created to run it, is deleted
    Then a new pod does that work
    And as many pods do that work as the resource asks for

  Scenario: Deleting a resource removes its children
    Given a custom resource whose pod does its work
    When the custom resource is deleted
    Then the resource's pods are deleted too
