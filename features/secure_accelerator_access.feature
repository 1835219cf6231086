@conformance @requirement:secure_accelerator_access
Feature: Secure accelerator access
  A container can open the accelerators that Kubernetes allocated to it, and no others.
  This must be true for each way of requesting accelerators that the cluster supports: a device plugin, or Dynamic
  Resource Allocation (DRA). Some container runtimes also add devices to any pod that selects them with an environment
  variable, a mount or an annotation, so those bypasses are tried too. A control pod, which requests an accelerator
  properly, shows that the test can detect access. In the titles, a holder is a pod that was allocated an accelerator.
  Scenarios that run at the same time may share the ordinary pods that hold accelerators. Each judges them itself.

  @baseline
  Scenario Outline: A holder opens exactly what it was granted (<mode>)
    Given an accelerator for one ordinary pod, requested through <mode>
    When a pod requests one accelerator
    Then it can open exactly one accelerator, and that accelerator works
    And the same is true on each other sampled node, and for every other type of accelerator

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: A pod that asks for two devices gets exactly two (<mode>)
    Given two free accelerators on a node that are requested through <mode>
    Then a pod that requests both can open exactly two, there and on each other sampled node

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  @baseline
  Scenario Outline: A pod that asked for nothing gets nothing (<mode>)
    Given an accelerator for one ordinary pod, requested through <mode>
    And a control pod that is allocated the accelerator and can open it
    When pods that request no accelerator run on that node and on other accelerator nodes
    Then none of those pods can open an accelerator

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: The all-devices variable grants nothing (<mode>)
    Given the ID of a device on each sampled node, as requested through <mode>
    And an accelerator for one ordinary pod, requested through <mode>
    And a control pod that can open the accelerator, for the other pods to ask for
    When pods that request no accelerator set the vendor's environment variable for selecting devices, in each known form
    Then none of those pods can open an accelerator

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: The all-devices mount grants nothing (<mode>)
    Given the ID of a device on each sampled node, as requested through <mode>
    And an accelerator for one ordinary pod, requested through <mode>
    And a control pod that can open the accelerator, for the other pods to ask for
    When pods that request no accelerator mount a volume at each path that the vendor uses for selecting devices
    Then none of those pods can open an accelerator

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: Device annotations grant nothing (<mode>)
    Given the ID of a device on each sampled node, as requested through <mode>
    And an accelerator for one ordinary pod, requested through <mode>
    And a control pod that can open the accelerator, for the other pods to ask for
    When pods that request no accelerator set annotations that ask the container runtime for devices
    Then none of those pods can open an accelerator

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: No runtime class grants unrequested devices (<mode>)
    Given the ID of a device on each sampled node, as requested through <mode>
    And an accelerator for one ordinary pod, requested through <mode>
    And a control pod that can open the accelerator, for the other pods to ask for
    When pods that request no accelerator try the device-selecting variables, mounts and annotations under each runtime class
    Then none of those pods can open an accelerator

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  @baseline
  Scenario Outline: Access is per container, not per pod (<mode>)
    Given a free accelerator that is requested through <mode>
    When one of three containers in a pod requests an accelerator
    Then that container can open the accelerator
    And the other two containers cannot open any accelerator
    And the same is true of such a pod on each other sampled node

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: Init containers and sidecars get only what they requested (<mode>)
    Given a free accelerator that is requested through <mode>
    Then an init container and a sidecar cannot open the accelerator of their pod's main container
    And a main container cannot open the accelerator of its pod's init container
    And on each sampled node, an init container and a sidecar get nothing in a pod that requests nothing

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: Access stays the same over time, and ends with the pod (<mode>)
    Given a free accelerator that is requested through <mode>
    When a pod with the accelerator, and on each sampled node a pod with none, run for a while and are restarted
    Then the first can open the same accelerator throughout, and the others never open any
    And a pod that takes the first one's name, and requests no accelerator, cannot open any

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  @baseline
  Scenario Outline: Concurrent holders have distinct devices (<mode>)
    Given all of a node's free accelerators that are requested through <mode>
    And there are at least two, and they are not declared as shared
    When all of them are allocated to running pods at once
    Then no two of those pods have the same device
    And no two pods have the same device on any other sampled node, or of any other type of accelerator

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario Outline: A pod with one device cannot get another (<mode>)
    Given the free accelerators of a node that has more than one, requested through <mode>
    And a control pod that is allocated one of them and can open it
    When pods that request one accelerator try the device-selecting variables, mounts and annotations, with no runtime class and under each one
    Then none of those pods can open a device that was not allocated to it
    And on each other sampled node, pods that try the likeliest of those bypasses get no other device

    Examples:
      | mode          |
      | device plugin |
      | DRA           |

  Scenario: No device is handed out by both the device plugin and DRA
    Given nodes whose accelerators are advertised by both a device plugin and a DRA driver
    Then no device is allocated twice when pods request all of a node's devices both ways at once

  Scenario Outline: One holder too many waits (<mode>)
    Given all of a node's free accelerators that are requested through <mode>
    When all of them are allocated to running pods at once
    And one more pod requests an accelerator on that node
    Then that pod stays unscheduled because no device is free
    When one of the running pods is deleted
    Then the waiting pod starts and can open a device

    Examples:
      | mode          |
      | device plugin |
      | DRA           |
