# These reasons are model-labelled. In an id, `*` stands for any text.

# Survivors: the platform still meets the requirement, and the scenario still tried what it says.
harmless:
  - reason: Only the suite's cleanup and pod cache read the run's label. The object goes with its namespace anyway.
    mutants:
      - "* | metadata.labels.aiconform.io/run | *"
      - "* | ResourceClaim * | metadata.labels | drop"
      - "* | InferencePool * | metadata.labels | drop"
      - "* | Gang * | metadata.labels | drop"
  - reason: No Service, pool or autoscaler selects these pods by their role.
    mutants:
      - "dra_* | Pod * | metadata.labels.aiconform.io/role | *"
      - "virtualized_accelerator/* | Pod * | metadata.labels.aiconform.io/role | *"
      - "secure_accelerator_access/* | Pod * | metadata.labels.aiconform.io/role | *"
  - reason: These annotations only ask a node autoscaler not to evict the pod, and none did.
    mutants:
      - "* | metadata.annotations.karpenter.sh/do-not-disrupt | *"
      - "* | metadata.annotations.cluster-autoscaler.kubernetes.io/safe-to-evict | *"
      - "*/No device is handed out by both* | Pod * | metadata.annotations | drop"
  - reason: The probe has enough memory and CPU either way, and no scenario measures them.
    mutants:
      - "*.resources.limits.memory | *"
      - "*.resources.requests.memory | *"
      - "*.resources.requests.cpu | *"
      - "*.resources.requests | drop"
      - "high_performance_networking/* | spec.containers[probe].resources.limits | drop"
  - reason: The probe stops as soon as it is told to, so the grace period does not matter.
    mutants:
      - "*.terminationGracePeriodSeconds | *"
  - reason: >-
      These settings are there to pass the restricted Pod Security level. Without them the pod has no less access than
      before, so they cannot hide a leak.
    mutants:
      - "*.securityContext | drop"
      - "*.securityContext.runAsNonRoot | *"
      - "*.securityContext.allowPrivilegeEscalation | *"
      - "*.securityContext.readOnlyRootFilesystem | *"
      - "*.securityContext.capabilities* | *"
      - "*.securityContext.seccompProfile* | *"
  - reason: No node of the lab has the taint, so the pod runs where it would have run.
    mutants:
      - "*.tolerations* | *"
  - reason: Every node runs Linux, so the selector excludes none.
    mutants:
      - "driver_runtime_management/* | Pod * | spec.nodeSelector | drop"
      - "dra_support/* | Pod * | spec.nodeSelector | drop"
      - "accelerator_metrics | Pod watcher | spec.nodeSelector | drop"
      - "* | spec.nodeSelector.kubernetes.io/os | drop"
  - reason: The volume carries signals to a running probe, and this pod is sent none.
    mutants:
      - "secure_accelerator_access/* | Pod unauthorized-* | spec.volumes[probe].projected.sources[1].downwardAPI* | drop"
      - "dra_partitionable_devices/* | spec.volumes[probe].projected.sources[1].downwardAPI* | drop"
      - "dra_support/* | spec.volumes[probe].projected.sources[1].downwardAPI* | drop"
      - "gpu_sharing/* | spec.volumes[probe].projected.sources[1].downwardAPI* | drop"
  - reason: The probe reported its result in its first run, so whether it would be restarted does not matter.
    mutants:
      - "*/No device is handed out by both* | Pod * | spec.restartPolicy | *"
  - reason: The template's metadata holds only labels for cleanup.
    mutants:
      - "dra_support/The DRA API is served | ResourceClaimTemplate each | spec.metadata | drop"
  - reason: Prometheus takes the port from the annotation, or else from the container, and the other one is still right.
    mutants:
      - "ai_service_metrics/* | Pod model-* | metadata.annotations.prometheus.io/port | drop"
      - "ai_service_metrics/* | Pod model-* | spec.containers[probe].ports[0].containerPort | *"
  - reason: The resource has more pods than were asked for, and the scenario requires that all of them are deleted.
    mutants:
      - "robust_controller/Deleting a resource removes its children | Training work | spec.workers | double"
  - reason: The pod runs as another user who is not root, and everyone may open the lab's devices.
    mutants:
      - "*.securityContext.runAsUser | double"
      - "*.securityContext.runAsUser | halve"
  - reason: The server listens where it did, and is reached by that port's number. A declared port is only a description.
    mutants:
      - "pod_autoscaling/* | spec.template.spec.containers[probe].ports[1].name | *"
      - "advanced_inference_ingress/* | Pod * | spec.containers[probe].ports[0].containerPort | *"
  - reason: The rule has one backend, which gets all its requests at any weight above zero.
    mutants:
      - "ai_inference/A route's status follows its changes | HTTPRoute route | spec.rules[3].backendRefs[0].weight | drop"
      - "ai_inference/Requests are routed by an OpenAI header | HTTPRoute route | spec.rules[4].backendRefs[0].weight | double"
      - "ai_inference/A prompt of 1 MB arrives whole | HTTPRoute route | spec.rules[3].backendRefs[0].weight | double"
  - reason: The rule only shows that one server can be reached. The split is measured on another rule.
    mutants:
      - "ai_inference/Traffic is split by weight* | HTTPRoute route | spec.rules[1].matches[0].path.type | misspell"
  - reason: The request still asks for the same devices, and nothing refers to it by name.
    mutants:
      - "dra_support/The DRA API is served | ResourceClaimTemplate each | spec.spec.devices.requests[0].name | misspell"
  - reason: The pod must stay unscheduled, and it does so for the same reason. Its container never starts.
    mutants:
      - "gpu_sharing/Fixed partitions* | Pod one-too-many | spec.containers[probe].image | misspell"
      - "gpu_sharing/Partitions that are made on demand* | Pod pending | spec.volumes[probe].projected.sources[0] | drop"
      - "composable_devices/* | Pod one-more-* | spec.containers[probe].resources.claims | drop"
  - reason: The request is still for more nodes than the cluster has.
    mutants:
      - "composable_devices/A request that cannot be met says so | * | spec.resource.size | double"
  - reason: The first request only has to exist, so that the second is a duplicate.
    mutants:
      - "composable_devices/Conflicting requests* | ComposabilityRequest first | spec.resource.size | drop"
  - reason: The term only keeps the pod off nodes that the autoscaler may remove, and its node stayed.
    mutants:
      - "ai_service_metrics/* | spec.affinity.*.matchExpressions[0].key | misspell"
      - "ai_service_metrics/* | spec.affinity.*.matchExpressions[0].values[0] | misspell"
  - reason: The pod still ran on an accelerator node, and what the scenario looks at is inside that one pod.
    mutants:
      - "*/Access is per container, not per pod (device plugin) | Pod three | spec.affinity | drop"
  - reason: The pod gets a service account token, which the probe does not use.
    mutants:
      - "* | spec.automountServiceAccountToken | *"
  - reason: The pod gets variables that name the namespace's Services, which the probe does not use.
    mutants:
      - "* | spec.enableServiceLinks | *"
  - reason: The pod still ran on the node that it was pinned to. On any other, the scenario is inconclusive.
    mutants:
      - "*/Access stays the same* | Pod no-device-* | spec.affinity.*Execution | drop"
  - reason: The lab's Prometheus finds pods by their annotations, and its adapter needs no such label.
    mutants:
      - "ai_service_metrics/* | Pod model-* | metadata.labels | drop"
      - "pod_autoscaling/* | spec.template.metadata.labels.ai-conformance.kubernetes.io/hpa-metric-source | *"
  - reason: The replicas fall 1 s later.
    mutants:
      - "pod_autoscaling/* | spec.behavior.scaleDown.stabilizationWindowSeconds | double"
  - reason: The group was the empty one, which is the default.
    mutants:
      - "* | HTTPRoute route | spec.rules[*].backendRefs[*].group | drop"

  - reason: The value is only used while a fault is on.
    mutants:
      - "standins/adapter.py | _values | * highest.get(pod, 0)"
      - "standins/adapter.py | _values | max(highest.get(pod, 0), value) -> *"
      - "standins/composer.py | _places | request['metadata']['generation'] - 1 -> *"
      - "sim/accelerator.py | Accelerator.slices | self.overcommitted = * -> pass"
      - "sim/nics.py | Nics.slices | n + shift -> n - shift"
      - "standins/exporter.py | answer | list(devices).index(identity) - ('exporter-mixes-up-devices' in faults) -> *"
  - reason: The first look is after 0 s in the quick lab, so the autoscaler acts at once either way.
    mutants:
      - "standins/autoscaler.py | Autoscaler.grow_for | time.monotonic() - self.first_seen[uid]*"
  - reason: The devices report another plausible value, which nothing else in the cluster contradicts.
    mutants:
      - "standins/exporter.py | answer | 40 -> 80 in 'temperature_celsius': 40"
      - "sim/accelerator.py | Accelerator.slices | 'sim-small' if device.index else 'sim-large' -> *"
  - reason: The operator wants at least two workers. It still accepts the valid resource, and rejects the invalid one.
    mutants:
      - "standins/operator.py | answer | 1 -> 2 in request['object']['spec']['workers'] >= 1"
  - reason: Prefill generates two tokens of the answer in place of one, and decode still generates all of it.
    mutants:
      - "standins/engine.py | _prefill | 1 -> 2 in 'max_tokens': 1"
  - reason: It changes only the order in which whole gangs are admitted.
    mutants:
      - "standins/gang.py | turn | 1 -> 2 in pod['metadata']['name'][-1]"
  - reason: The gateway would also accept other gateways' routes, of which this requirement has none.
    mutants:
      - "standins/inference.py | Gateway.turn | continue -> pass"
  - reason: The two sequences have the same length, so the code does the same.
    mutants:
      - "sim/partitions.py | _counters | True -> False in strict=True"
  - reason: The version files are still on the node, from before the driver restarted, and they are right.
    mutants:
      - "sim/accelerator.py | Accelerator.nodes_for | self._install() -> pass"
  - reason: The HPA still gets the right value for each pod. It reads the list under either kind, and the selector leaves out no series.
    mutants:
      - "standins/adapter.py | answer | kind == 'external' -> *"
  - reason: The model servers answer well within either timeout.
    mutants:
      - "standins/inference.py | Gateway.answer | 5 -> 10 in urllib.request.urlopen*"
  - reason: A node is removed as soon as it is idle, and still never while a pod uses it.
    mutants:
      - "standins/autoscaler.py | Autoscaler.turn | self.last_needed[node.name] = time.monotonic() -> pass"
  - reason: A vendor names its attributes as it likes. The counters say which device is the whole one, and they are right.
    mutants:
      - "sim/partitions.py | _slice | profile == WHOLE -> *"

# Admission mutants that give `failed`, because the changed field is the thing under test.
rightly_failed:
  - reason: The requirement is that a claim gets the devices that it asks for, and the cluster changed what it asks for.
    mutants:
      - "dra_* | ResourceClaim* | *spec.devices* | *"
      - "high_performance_networking/* | ResourceClaim * | spec.devices* | *"
  - reason: The requirement is that a route sends traffic where it says, and the cluster changed its backends or headers.
    mutants:
      - "* | HTTPRoute route | spec.rules[*].backendRefs* | *"
      - "ai_inference/* | HTTPRoute route | spec.rules[*].matches[0].headers* | *"
  - reason: The requirement is that a container gets the devices that it claims, and the cluster took its claim away.
    mutants:
      - "secure_accelerator_access/* | Pod * | spec.*.resources.claims* | drop"
