name: neuron
resources: [aws.amazon.com/neuron] # not neuroncore: several cores are behind one device node
# No DRA: the class neuron.aws.com also holds whole UltraServer nodes, and no attribute is what a container reads.
devicePaths: ["/dev/neuron[0-9]*"]
identity: pci # the driver gives its nodes no parent in sysfs, so this is the device number
allDevicesEnv: {AWS_NEURON_VISIBLE_DEVICES: ALL}
taints: [aws.amazon.com/neuron]
