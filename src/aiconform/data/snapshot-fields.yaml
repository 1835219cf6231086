# The only fields that `doctor --save-snapshot` keeps of each object, with their types. "*" is any key.
# When detection starts to read a field, add it here. Never add one that can hold a credential.
#
# text, int, bool, quantity, port (a number or a name)
# [a, b]: a list, whose items may have either shape
# defaults: an OpenAPI schema, of which only the defaults are kept
# isSet: an object of which it is kept only whether it is empty
# cloud: a node's providerID, of which only the cloud's name is kept
# remoteWrite: a URL, reduced to the host and the kind of store
# env, flags, status: reduced to what `variables`, `flags` and `statusLines` allow

# The environment variables that detection asks about. Of a value, only these words are kept.
variables:
  ACCEPT_NVIDIA_VISIBLE_DEVICES_ENVVAR_WHEN_UNPRIVILEGED: ["0", "1", f, t, "false", "true"]
  DEVICE_LIST_STRATEGY: [envvar, volume-mounts, cdi-annotations, cdi-cri]
  CONFIG_FILE: []
# Of a container's command and arguments, it is kept only that one of these occurs.
flags: [-config-file, -device-list]
# Of the URL in one of these, the scheme, host and port are kept.
urlFlags: [--prometheus-url]
# The lines that are kept of Cluster Autoscaler's status. The others can quote the cloud's errors.
statusLines: '^[ -]*[nN]ame: +\S+'

shapes:
  - &labels {"*": text}
  - &amounts {"*": quantity}
  - &selector {matchLabels: *labels, matchExpressions: &expressions [{key: text, operator: text, values: [text]}]}
  - &states [{type: text, status: text}]
  - &conditions [{type: text, status: text, reason: text, message: text, observedGeneration: int}]
  - &taints [{key: text, value: text, effect: text}]
  - &service {namespace: text, name: text, port: int}
  - &reference {group: text, kind: text, namespace: text, name: text}
  - &container
    name: text
    image: text
    restartPolicy: text
    ports: [{name: text, containerPort: int}]
    resources: {limits: *amounts}
    env: env
    command: [flags]
    args: [flags]
  - &counters {"*": {value: quantity}}
  - &device
    name: text
    nodeName: text
    attributes: {"*": {string: text, int: int, bool: bool, version: text}}
    capacity:
      "*":
        value: quantity
        requestPolicy:
          default: quantity
          validValues: [quantity]
          validRange: {min: quantity, max: quantity, step: quantity}
    allowMultipleAllocations: bool
    consumesCounters: [{counterSet: text, counters: *counters}]
    taints: *taints
  - &webhooks
    webhooks:
      - name: text
        rules: [{apiGroups: [text], apiVersions: [text], resources: [text], operations: [text]}]
        clientConfig: {service: *service}
        failurePolicy: text
        namespaceSelector: *selector
        objectSelector: *selector
  - &prometheus
    spec:
      podMonitorSelector: *selector
      podMonitorNamespaceSelector: *selector
      serviceMonitorSelector: *selector
      serviceMonitorNamespaceSelector: *selector
      ignoreNamespaceSelectors: bool
      serviceAccountName: text
      serviceDiscoveryRole: text
      shards: int
      listenLocal: bool
      routePrefix: text
      web: {tlsConfig: isSet}
      apiserverConfig: isSet
      enableRemoteWriteReceiver: bool
      enableOTLPReceiver: bool
      remoteWrite: [{url: remoteWrite}]
  - &victoriaMetrics
    spec:
      podScrapeSelector: *selector
      podScrapeNamespaceSelector: *selector
      serviceScrapeSelector: *selector
      serviceScrapeNamespaceSelector: *selector
      selectAllByDefault: bool
      ignoreNamespaceSelectors: bool
      ingestOnlyMode: bool
      daemonSetMode: bool
      useLegacyNaming: bool
      serviceAccountName: text
      apiServerConfig: isSet
      aPIServerConfig: isSet
      extraArgs: {http.pathPrefix: text, tls: text}
      remoteWrite: [{url: remoteWrite}]

everyObject:
  metadata: {name: text, namespace: text, labels: *labels, generation: int, deletionTimestamp: text}

otherwise: {spec: {}, status: {conditions: *conditions}}

resources:
  secrets: {metadata: {labels: false, generation: false}} # only that one exists
  namespaces: {metadata: {annotations: {openshift.io/sa.scc.uid-range: text}, ownerReferences: [{kind: text}]}}
  nodes:
    metadata: {annotations: {}} # and those that an accelerator's profile names
    spec: {taints: *taints, unschedulable: bool, providerID: cloud}
    status:
      capacity: *amounts
      allocatable: *amounts
      conditions: *states
      addresses: [{type: text, address: text}]
      nodeInfo: {osImage: text, containerRuntimeVersion: text, kubeletVersion: text, architecture: text}
  pods:
    metadata: {ownerReferences: [{kind: text}]}
    spec: {nodeName: text, hostNetwork: bool, containers: [*container], initContainers: [*container]}
    status: {phase: text, podIP: text, conditions: *states}
  services:
    spec: {type: text, clusterIP: text, selector: *labels, ports: [{name: text, port: int, targetPort: port}]}
  configmaps:
    metadata: {annotations: {cluster-autoscaler.kubernetes.io/last-updated: text}}
    data: {status: status}
  endpointslices.discovery.k8s.io:
    ports: [{name: text, port: int}]
    endpoints: [{conditions: {ready: bool}}]
  runtimeclasses.node.k8s.io: {handler: text, scheduling: {nodeSelector: *labels}}
  apiservices.apiregistration.k8s.io: {spec: {service: *service}, status: {conditions: *conditions}}
  customresourcedefinitions.apiextensions.k8s.io:
    spec: {versions: [{name: text, schema: {openAPIV3Schema: {properties: {status: defaults}}}}]}
  validatingwebhookconfigurations.admissionregistration.k8s.io: *webhooks
  mutatingwebhookconfigurations.admissionregistration.k8s.io: *webhooks

  deviceclasses.resource.k8s.io:
    spec: {extendedResourceName: text, selectors: [{cel: {expression: text}}], config: [{opaque: {driver: text}}]}
  resourceslices.resource.k8s.io:
    spec:
      driver: text
      nodeName: text
      allNodes: bool
      pool: {name: text, generation: int, resourceSliceCount: int}
      sharedCounters: [{name: text, counters: *counters}]
      devices: [{<<: *device, basic: *device}]
  resourceclaims.resource.k8s.io:
    status:
      allocation:
        devices:
          results:
            - {driver: text, pool: text, device: text, adminAccess: bool, shareID: text, consumedCapacity: *amounts}
  devicetaintrules.resource.k8s.io:
    spec:
      deviceSelector: {driver: text, pool: text, device: text, deviceClassName: text, selectors: [{cel: {expression: text}}]}
      taint: {key: text, effect: text}
  clusterpolicies.nvidia.com: {spec: {cdi: {enabled: bool, nriPluginEnabled: bool}, toolkit: {enabled: bool, env: env}}}

  gatewayclasses.gateway.networking.k8s.io:
    spec: {controllerName: text}
    status: {conditions: *conditions, supportedFeatures: [{name: text}, text]}
  gateways.gateway.networking.k8s.io:
    metadata: {annotations: {}} # and those that gateways.yaml names
    spec:
      gatewayClassName: text
      listeners:
        - name: text
          port: int
          protocol: text
          hostname: text
          tls: {mode: text}
          allowedRoutes: {namespaces: {from: text, selector: *selector}, kinds: [{group: text, kind: text}]}
    status:
      conditions: *conditions
      addresses: [{type: text, value: text}]
      listeners: [{name: text, conditions: *conditions}]

  httproutes.gateway.networking.k8s.io:
    spec: {parentRefs: [*reference], rules: [{backendRefs: [*reference]}]}
    status: {parents: [{parentRef: *reference, conditions: [{reason: text}]}]}
  inferencepools.inference.networking.k8s.io:
    spec: {endpointPickerRef: {kind: text, name: text, port: {number: int}}}
  deployments.apps:
    spec:
      replicas: int
      template: {metadata: {labels: *labels}, spec: {containers: [{image: text}], volumes: [{configMap: {name: text}}]}}
    status: {conditions: *conditions}

  nodepools.karpenter.sh:
    spec:
      replicas: int
      disruption: {consolidateAfter: text, budgets: [{nodes: port, schedule: text, duration: text, reasons: [text]}]}
      template:
        metadata: {labels: *labels, annotations: {karpenter.sh/do-not-disrupt: text}}
        spec: {taints: *taints, requirements: *expressions}
    status: {conditions: *conditions}

  prometheuses.monitoring.coreos.com: *prometheus
  prometheusagents.monitoring.coreos.com: *prometheus
  vmagents.operator.victoriametrics.com: *victoriaMetrics
  vmsingles.operator.victoriametrics.com: *victoriaMetrics
  routes.route.openshift.io: {spec: {host: text}}
