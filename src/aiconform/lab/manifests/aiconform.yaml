# What `--lab` gives the suite: an ordinary config file.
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
    allDevicesEnv: {SIM_VISIBLE_DEVICES: all}
    allDevicesMount: /var/run/sim-container-devices/all
# Images are on the nodes and no load balancer is built, so a fault need not be waited on for minutes.
timeouts:
  podStart: 45
  release: 20
  gateway: 20
  route: 12
  grace: 5
