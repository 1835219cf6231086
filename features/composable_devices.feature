@conformance @requirement:composable_devices
Feature: Composable devices
  An operator attaches devices to nodes on request, and detaches them again.
  Pods must be able to open exactly the devices that are attached. A request's size is its number of devices.

  Scenario: A request for a named node attaches there, and deleting it detaches
    Given the config allows attaching devices
    When 1 device is requested for a named node
    Then a pod on that node can open 1 more device than before the request
    And after a while, that node still has 1 more device and the other nodes have none
    When the request is deleted
    Then a pod on that node can open 0 more devices than before the request
    And after a while, that node still has 0 more devices and the other nodes have none

  Scenario Outline: With no node named, the operator places devices on <nodes> and says where
    Given the config allows attaching devices
    When 2 devices are requested on <nodes>, without naming a node
    Then the request's status reports the devices on <nodes>
    And pods can open the devices on the reported nodes
    And deleting the request detaches the devices

    Examples:
      | nodes           |
      | the same node   |
      | different nodes |

  Scenario: Growing and shrinking a request changes what pods can open
    Given the config allows attaching devices
    When 1 device is requested for a named node
    And the request's size is changed to 2
    Then a pod on that node can open 2 more devices than before the request
    When the request's size is changed to 1
    Then a pod on that node can open 1 more device than before the request

  Scenario: Concurrent updates end at the accepted size
    Given the config allows attaching devices
    When 1 device is requested for a named node
    And several clients change the request's size at once
    Then the number of extra devices that a pod on that node can open equals the request's final size

  Scenario: Each declared type of device works
    Given the config allows attaching devices
    Then a device of each type in the config is attached, opened by a pod and detached

  Scenario: A request that cannot be met says so
    Given the config allows attaching devices
    When devices are requested on more nodes than the cluster has
    Then the request's status reports an error, and does not report success

  Scenario: Conflicting requests are refused by the operator's own webhook
    Given an operator that attaches composable devices
    Then its webhook rejects a request that both names one node and asks for different nodes
    And its webhook rejects a second request for the same devices on the same node

  Scenario: An unknown type of device is refused
    Given an operator that attaches composable devices
    Then a request for an unknown type of device is rejected, and one for a known type is accepted
