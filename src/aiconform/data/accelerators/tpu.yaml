name: tpu
resources: [google.com/tpu]
# No DRA: the driver refuses a claim for part of a node's chips.
devicePaths: ["/dev/accel[0-9]*", "/dev/vfio/[0-9]*"] # up to v4, and later; /dev/vfio/vfio is no one chip
identity: pci
wholeNodes: true
selectorLabels: [cloud.google.com/gke-tpu-accelerator, cloud.google.com/gke-tpu-topology]
taints: [google.com/tpu]
