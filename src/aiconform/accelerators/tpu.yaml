name: tpu
# Nothing is offered by default. The plugin and the DRA driver refuse a request for part of a node's chips, and
# TPU7x, where the plugin allows one, has two device nodes for each chip.
# Where every node has one chip, add `resources: [google.com/tpu]` in the config.
devicePaths: ["/dev/accel[0-9]*", "/dev/vfio/[0-9]*"] # up to v4, and later; /dev/vfio/vfio is no one chip
identity: pci
taints: [google.com/tpu]
