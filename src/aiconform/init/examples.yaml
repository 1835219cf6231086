# A gang scheduler that is not built in. aiconform merges `pod` and `member` into its pods, creates the objects, and
# chooses their names. Copy the fields from a gang that works on your cluster.
gang:
  name: Acme's gang scheduler
  pod:                       # what every pod needs so that your scheduler handles it, in a gang or not
    metadata:
      labels: {acme.example/queue: $queue}
    spec:
      schedulerName: acme    # or schedulingGates, if it admits pods as Kueue does
  member:                    # what makes a pod a member of the gang $gang
    metadata:
      labels: {acme.example/gang: $gang}
  group:                     # the object for each gang, named $gang. Leave it out if there is none
    apiVersion: acme.example/v1
    kind: Gang
    spec: {size: $size}
  queue:                     # a quota of $devices, named $queue. Leave it out, with $queue above, if there is none
    apiVersion: acme.example/v1
    kind: Queue
    spec: {quota: $devices}
  noRoom: not enough capacity for the gang   # a regular expression for its own message about a gang that waits

# An exporter of accelerator metrics that is not built in. Copy the names from its /metrics page.
exporters:
  - name: Acme's exporter
    pod: acme-exporter       # a regular expression for the namespace/name of its pods
    port: 9400
    identity: [uuid]         # the label whose value is the identity that a container reads from the device
    utilisation: {acme_busy_percent: percent}   # or ratio
    memory: {acme_memory_used_bytes: bytes}     # or MiB
    temperature: [acme_temperature_celsius]     # these three are optional
    power: [acme_power_watts]
    interconnect: [acme_link_bytes_total]

# An AI operator that is not built in. aiconform creates `resource`, and checks that its pods run the given program.
operator:
  name: Acme's training operator
  namespace: acme-system     # where the operator's own pods run
  podLabels: {app: acme-operator}
  resource:
    apiVersion: acme.example/v1
    kind: Training
    spec: {workers: 2, pod: $podSpec}   # or $image and $command, if it takes no pod spec
  invalid:                   # merged into `resource`: it fits the CRD's schema, but the webhook rejects it
    spec: {workers: 0}
  childLabel: acme.example/training     # the label that has the resource's name on its pods
  workers: 2                 # optional: how many pods must run the program
  running: {field: status.phase, values: [Running]}   # optional; or {condition: Ready}
