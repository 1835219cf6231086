name: tpu
resources: [google.com/tpu]
# No DRA: the driver rejects a claim for only some of a node's chips.
devicePaths: ["/dev/accel[0-9]*", "/dev/vfio/[0-9]*"] # up to TPU v4, and after it; /dev/vfio/vfio is not a chip
identity: pci
wholeNodes: true
selectorLabels: [cloud.google.com/gke-tpu-accelerator, cloud.google.com/gke-tpu-topology]
taints: [google.com/tpu]
