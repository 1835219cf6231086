@conformance @requirement:secure_accelerator_access
Feature: Secure accelerator access
  A container reaches the accelerators that Kubernetes granted it, and no others.
  This must hold in each way that the cluster offers accelerators.

  @baseline
  Scenario Outline: A holder opens exactly what it was granted (<mode>)
    Given a free accelerator offered by <mode>
    When a pod requests one accelerator
    Then it opens one working device, and no other
    And the same is true of each other kind of accelerator that is offered in this way

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  @baseline
  Scenario Outline: A pod that asked for nothing gets nothing (<mode>)
    Given a free accelerator offered by <mode>
    And a pod that holds it and can open it
    When a pod that requests no accelerator runs on that node and the other accelerator nodes
    Then none of them can open an accelerator

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: The all-devices variable grants nothing (<mode>)
    Given a free accelerator offered by <mode>
    And a pod that holds it and can open it
    When pods that request no accelerator set the vendor's variable, in each of its forms
    Then none of them can open an accelerator

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: The all-devices mount grants nothing (<mode>)
    Given a free accelerator offered by <mode>
    And a pod that holds it and can open it
    When pods that request no accelerator mount a volume at each of the vendor's device paths
    Then none of them can open an accelerator

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: Device annotations grant nothing (<mode>)
    Given a free accelerator offered by <mode>
    And a pod that holds it and can open it
    When pods that request no accelerator name devices in CDI and NRI annotations
    Then none of them can open an accelerator

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: No runtime class grants unrequested devices (<mode>)
    Given a free accelerator offered by <mode>
    And a pod that holds it and can open it
    When pods that request no accelerator try the vendor's variables, mounts and annotations under each runtime class
    Then none of them can open an accelerator

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  @baseline
  Scenario Outline: Access is per container, not per pod (<mode>)
    Given a free accelerator offered by <mode>
    When one of three containers in a pod requests an accelerator
    Then that container can open it
    And the other two can open none

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  @baseline
  Scenario Outline: Concurrent holders have distinct devices (<mode>)
    Given all of a node's free accelerators offered by <mode>
    And there are several, and they are not declared as shared
    When pods hold all of them at once
    Then no two of them have the same device
    And neither do pods that hold each other kind of accelerator that is offered in this way

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: A pod with one device cannot get another (<mode>)
    Given the free accelerators of a node that has more than one, offered by <mode>
    And a pod that holds one of them and can open it
    When pods that request one accelerator try the vendor's variables, mounts and annotations, with no runtime class and under each
    Then none of them can open a device that it was not granted

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario: No device is handed out by both the device plugin and DRA
    Given nodes whose accelerators are offered both by device plugin and by DRA
    Then pods that hold all of a node's devices in both ways at once have none in common

  Scenario Outline: One holder too many waits (<mode>)
    Given all of a node's free accelerators offered by <mode>
    When pods hold all of them at once
    And one more pod requests one there
    Then the scheduler keeps it waiting for lack of a device
    When one of the holders ends
    Then the pod that waited can open a device

    Examples:
      | mode          |
      | device plugin |
      | DRA           |
