name: neuron
resources: [aws.amazon.com/neuron] # not neuroncore: several cores share one device file
# No DRA: the DeviceClass neuron.aws.com also matches whole UltraServer nodes, and no attribute matches an ID that
# a container can read.
devicePaths: ["/dev/neuron[0-9]*"]
identity: pci # the driver's device files have no parent in sysfs, so the device number is used
allDevicesEnv: {AWS_NEURON_VISIBLE_DEVICES: ALL}
taints: [aws.amazon.com/neuron]
