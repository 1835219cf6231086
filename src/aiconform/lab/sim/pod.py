"""The simulated accelerator as a DaemonSet's pod, for a node that is not the lab's own."""

import os
import signal
from pathlib import Path

from aiconform.kube.kubeconfig import of_this_pod
from aiconform.lab.layout import Lab, Node
from aiconform.lab.sim import devices, driver


class ThisNode(Node):
    """The node that this pod runs on, named by the variable NODE."""

    @property
    def name(self) -> str:
        return os.environ["NODE"]


def main() -> None:
    """Create the node's accelerators, and run their driver until the pod is stopped."""
    node = ThisNode(1)
    lab = Lab(Path("/tmp"), node.name)  # nodes may share a kernel, and this gives each its own loop devices
    lab.state.mkdir(parents=True, exist_ok=True)
    of_this_pod(lab.state).replace(lab.inner_kubeconfig)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    files = devices.attach(lab, node, Path("/dev"))
    try:
        while True:
            driver.main(node, lab, is_the_labs=False)  # it returns when the kubelet restarts
    except KeyboardInterrupt:
        for file in files:
            os.close(file)
        devices.remove(lab)
        os._exit(0)  # gRPC's threads would wait for the kubelet to hang up


if __name__ == "__main__":
    main()
