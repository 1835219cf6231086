"""The simulated accelerator vendor: devices, a kubelet driver and a container runtime hook."""
