@conformance @requirement:composable_devices
Feature: Composable devices
  Devices are attached to nodes and taken away again on request, and pods can open exactly what is attached.

  Scenario: A request for a named node attaches there, and deleting it detaches
    Given leave to attach devices
    When 1 device is requested for a named node
    Then a pod on that node can open 1 more device than before
    When the request is deleted
    Then a pod on that node can open 0 more devices than before

  Scenario Outline: With no node named, the operator places devices on <nodes> and says where
    Given leave to attach devices
    When 2 devices are requested for the cluster, on <nodes>
    Then its status places them on <nodes>
    And pods can open them where its status says
    And deleting the request detaches them

    Examples:
      | nodes           |
      | the same node   |
      | different nodes |

  Scenario: Growing and shrinking a request changes what pods can open
    Given leave to attach devices
    When 1 device is requested for a named node
    And the size is changed to 2
    Then a pod on that node can open 2 more devices than before
    When the size is changed to 1
    Then a pod on that node can open 1 more device than before

  Scenario: Concurrent updates end at the accepted size
    Given leave to attach devices
    When 1 device is requested for a named node
    And several clients change its size at once
    Then a pod on that node can open as many more devices as the stored size

  Scenario: Each declared type of device works
    Given leave to attach devices
    Then a device of each declared type is attached, opened by a pod and detached

  Scenario: A request that cannot be met says so
    Given leave to attach devices
    When a device is requested on each of more nodes than there are
    Then its status gives an error, and is not that of a request that is met

  Scenario: Conflicting requests are refused by the operator's own webhook
    Given an operator of composable devices
    Then it refuses a request that names a node and is to be spread over nodes
    And it refuses a second request for the same devices on the same node

  Scenario: An unknown type of device is refused
    Given an operator of composable devices
    Then it refuses a request for a type that does not exist, and accepts one that does
