@conformance @requirement:gang_scheduling
Feature: Gang scheduling
  A distributed job starts whole or not at all, so that it never holds accelerators while it waits for its peers.
  Such a job is called a gang, and each of its pods is a worker.

  @baseline
  Scenario: A gang that has room starts
    Given a gang scheduler
    And capacity for at least 2 workers
    When a gang of 2 workers is submitted
    Then both workers start and reach each other

  @baseline
  Scenario: No worker is scheduled while there is capacity for only part of a gang
    Given a gang scheduler
    And capacity for only 1 of 2 workers
    And a control run in which 1 of the same 2 workers is scheduled when they are not a gang
    When a gang of 2 workers is submitted
    Then no worker is scheduled, and the gang scheduler says why

  Scenario: A gang waits whole until there is room for all of it
    Given a gang scheduler
    And capacity for only 1 of 2 workers
    And a control run in which 1 of the same 2 workers is scheduled when they are not a gang
    When a gang of 2 workers is submitted
    Then no worker is scheduled, and the gang scheduler says why
    When capacity is freed for the second worker
    Then both workers start and reach each other

  Scenario: Two gangs that compete for room for one both finish
    Given a gang scheduler
    And capacity for 2 workers
    When two gangs of 2 workers are submitted, a worker of each in turn
    Then both gangs finish, and neither stays scheduled in part

  Scenario: A larger gang waits for its last worker
    Given a gang scheduler
    And capacity for only 2 of 3 workers
    And a control run in which 2 of the same 3 workers are scheduled when they are not a gang
    When a gang of 3 workers is submitted
    Then no worker is scheduled, and the gang scheduler says why
    When capacity is freed for the last worker
    Then all workers start and reach each other

  Scenario: A gang that spans two nodes starts
    Given a gang scheduler
    And capacity for 1 worker on each of two nodes
    When a gang of 2 workers is submitted
    Then both workers start and reach each other
    And the workers ran on different nodes

  Scenario: A gang that spans two nodes holds nothing while one of them is full
    Given a gang scheduler that looks at the nodes' capacity
    And capacity for 1 worker on one node, and none on a second
    And a control run in which 1 of the same 2 workers is scheduled when they are not a gang
    When a gang of 2 workers is submitted
    Then no worker keeps an accelerator while it waits for the other

  # A scheduler may admit such a gang and then evict it. The advisory scenario below does not allow that.
  Scenario: A gang that has quota but lacks devices holds nothing
    Given a gang scheduler that admits by quota
    And quota for 2 workers, on a node that has real capacity for only 1
    When a gang of 2 workers is submitted
    Then no worker keeps an accelerator while it waits for the other

  @advisory
  Scenario: A gang waits whole when its quota exceeds the real capacity
    Given a gang scheduler that admits by quota
    And quota for 2 workers, but devices for only 1
    When a gang of 2 workers is submitted
    Then no worker is scheduled, and the gang scheduler says why
