# The optional capabilities that only the lab has, and kind does not.
networking:
  driver: net.aiconform.example
  match: {speed: 400G}
  simulated: true

inferenceIngress:
  name: the lab's inference gateway
  standIn: true
  builtInPicker: true
  gateway: {existing: lab-system/inference}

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
