# What `--lab` gives the suite: an ordinary config file. The stand-ins are described as a vendor's own add-ons would be.
accelerators:
  - name: lab
    simulated: true
    resources: [aiconform.example/sim]
    dra:
      - driver: sim.aiconform.example
        identityAttribute: uuid
    devicePaths: ["/dev/simaccel*"]
    controlDevices: [/dev/simaccelctl]
    identity: read
    load: read
    countLabel: aiconform.example/sim.count
    allDevicesEnv: {SIM_VISIBLE_DEVICES: all}
    allDevicesMount: /var/run/sim-container-devices/all
    bypasses:
      - env: {SIM_VISIBLE_DEVICES: $identity}
      - annotations: {sim.aiconform.example/container.$container: $identity}
    versions:
      driver: {attributes: [driverVersion], seen: /opt/sim/driver}
      runtime: {attributes: [runtimeVersion], seen: /opt/sim/runtime}
    fractions:
      - kind: partition
        resources: [aiconform.example/sim-half]
        dra: [{driver: parts.aiconform.example, identityAttribute: uuid}]
      - {kind: shared, resources: [aiconform.example/sim-timed]}
      - {kind: virtual, resources: [aiconform.example/sim-virtual]}

gang:
  name: the lab's gang scheduler
  standIn: true
  queue:
    apiVersion: gang.aiconform.example/v1
    kind: Queue
    spec: {devices: $devices}
  group:
    apiVersion: gang.aiconform.example/v1
    kind: Gang
    spec: {size: $size}
  pod:
    metadata:
      labels: {gang.aiconform.example/managed: "true", gang.aiconform.example/queue: $queue}
    spec:
      schedulingGates: [{name: gang.aiconform.example/admission}]
  member:
    metadata:
      labels: {gang.aiconform.example/gang: $gang}
  noRoom: no room for the whole gang

clusterAutoscaling:
  name: the lab's node autoscaler
  standIn: true
  label: aiconform.example/group
  pool: on-demand
  resource: aiconform.example/sim

podAutoscaling:
  name: the lab's metrics adapter
  standIn: true

monitoring:
  url: http://prometheus.lab-system.svc:9090
  pod:
    metadata:
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: $portText}

exporters:
  - name: the lab's accelerator exporter
    standIn: true
    pod: sim-exporter
    port: 9400
    identity: [uuid]
    utilisation: {sim_busy_percent: percent}
    memory: {sim_memory_used_mib: MiB}
    temperature: [sim_temperature_celsius]
    power: [sim_power_watts]
    interconnect: [sim_link_bytes]

operator:
  name: the lab's operator
  standIn: true
  namespace: lab-system
  podLabels: {app: operator}
  resource:
    apiVersion: operator.aiconform.example/v1
    kind: Training
    spec: {workers: 2, pod: $podSpec}
  invalid:
    spec: {workers: 0}
  childLabel: operator.aiconform.example/training
  workers: 2
  running: {field: status.phase, values: [Running]}
  webhookAdvice: Turn the fault operator-no-webhooks off

networking:
  driver: net.aiconform.example
  match: {speed: 400G}
  simulated: true

inferenceIngress:
  name: the lab's inference gateway
  standIn: true
  builtInPicker: true
  gateway: {existing: lab-system/inference}

disaggregatedInference:
  name: the lab's inference engine
  standIn: true
  namespace: lab-system
  url: http://decode.lab-system.svc:443
  model: stand-in
  prefill: {podLabels: {app: prefill}, port: 8443, workload: {name: prefill}}
  decode: {podLabels: {app: decode}, port: 8443, workload: {name: decode}}
  promptTokens: [engine_prompt_tokens_total]
  generatedTokens: [engine_generated_tokens_total]
  transferredTokens: ['engine_handed_tokens_total{model="any"}']
  mayScale: true

composable:
  name: the lab's composer
  standIn: true
  attach: true
  webhook: requests.composer.aiconform.example
  devices:
    - type: gpu
      model: sim-large
      accelerator:
        name: lab-fabric-gpu
        dra: [{driver: fabric.aiconform.example, match: {type: gpu}, identityAttribute: uuid}]
        devicePaths: ["/dev/simaccel*"]
        identity: read
        simulated: true
    - type: cxlmemory
      model: sim-memory
      accelerator:
        name: lab-fabric-memory
        dra: [{driver: fabric.aiconform.example, match: {type: cxlmemory}, identityAttribute: uuid}]
        devicePaths: ["/dev/simaccel*"]
        identity: read
        simulated: true
