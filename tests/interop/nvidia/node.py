"""Changes one node of a running lab: its files, its containerd and the programs that run on it.

A node's /run and /var/lib are its own, but its /dev and /etc are the host's. So all files go under /run.
"""

import json
import os
import re
import shlex
import signal
import subprocess
from pathlib import Path

from aiconform.lab import lifecycle
from aiconform.lab.layout import NODES
from tests.support import eventually

CONTAINERD_CONFIG = "/run/node/containerd.toml"
KUBELET_CONFIG = "/run/node/kubelet.yaml"
DEFAULT_HANDLER = ".containerd.runtimes.runc]\n"
HANDLER = """
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.{name}]
runtime_type = "io.containerd.runc.v2"
options = {{ BinaryName = "/run/node/runtime-{name}" }}
"""
NRI = """
[plugins."io.containerd.nri.v1.nri"]
disable = false
plugin_path = "/run/nri/plugins"
plugin_config_path = "/run/nri/conf.d"
"""


class GpuNode:
    def __init__(self, lab):
        self.lab = lab
        self.name = NODES[0].name
        self.init = lifecycle._init_of(lab.layout, self.name)
        self.daemons = {}

    def path(self, inside):
        """Return the host's path to a file of the node, and make its folder."""
        assert str(inside).startswith("/run/"), f"{inside} may be the host's"
        path = Path(f"/proc/{self.init}/root{inside}")
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def _entered(self, command):
        return ["nsenter", f"--target={self.init}", "--mount", "--pid", "--net", "--uts", "--ipc", *map(str, command)]

    def run(self, *command, env=None, check=True):
        env = self.lab.layout.env | (env or {})
        done = subprocess.run(self._entered(command), env=env, capture_output=True, text=True, timeout=60)
        assert not check or done.returncode == 0, f"{command}: {done.stdout}{done.stderr}"
        return done

    def start(self, name, *command, env=None):
        """Start a daemon, in place of any with that name. It ends with the node at the latest."""
        self.stop(name)
        with self._log(name).open("w") as log:
            self.daemons[name] = subprocess.Popen(
                self._entered(command),
                env=self.lab.layout.env | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def stop(self, name):
        if daemon := self.daemons.pop(name, None):
            # nsenter passes no signal on, and ends when its child does.
            child = Path(f"/proc/{daemon.pid}/task/{daemon.pid}/children").read_text()
            os.kill(int(child), signal.SIGTERM)
            daemon.wait(30)

    def _log(self, name):
        return self.lab.layout.logs / f"{self.name}-{name}.log"

    def has_logged(self, name, text):
        return text in self._log(name).read_text()

    def wait_until(self, check):
        """Wait for something that a daemon does. If one ends first, fail with its log."""

        def is_done():
            for name, daemon in self.daemons.items():
                assert daemon.poll() is None, f"{name} ended: {self._log(name).read_text()}"
            return check()

        eventually(is_done)

    def make_devices(self, count):
        """Return the numbers of new character devices, in rising order.

        They are macvtap devices on an unconnected link. Several pods can open one, the device cgroup
        guards it, and it goes with the node's network.
        """
        self.run("ip", "link", "add", "gpus", "type", "veth", "peer", "name", "gpus-peer")
        numbers = []
        for index in range(count):
            self.run("ip", "link", "add", "link", "gpus", "name", f"gpu{index}", "type", "macvtap")
            major, minor = self.run("sh", "-c", f"cat /sys/class/net/gpu{index}/macvtap/*/dev").stdout.split(":")
            numbers.append(os.makedev(int(major), int(minor)))
        return sorted(numbers)

    def set_runtime(self, handler, command, mount):
        """Have a handler of containerd run an OCI runtime, with one more mount in each container."""
        edit = shlex.quote(f's|"mounts":\\[|&{mount},|')
        script = self.path(f"/run/node/runtime-{handler}")
        script.write_text(
            "#!/bin/sh\n"
            f'for word; do [ "$last" = --bundle ] && sed -i {edit} "$word/config.json"; last=$word; done\n'
            f'exec {shlex.join(command)} "$@"\n'
        )
        script.chmod(0o755)

    def add_handlers(self, *names):
        self._restart_containerd(self._config() + "".join(HANDLER.format(name=name) for name in names))

    def pass_pod_annotations(self, *patterns):
        """Set the default handler's `pod_annotations`: those that containerd copies to a pod's containers."""
        config = re.sub(r"pod_annotations = .*\n", "", self._config())
        setting = f"pod_annotations = {json.dumps(patterns)}\n"
        self._restart_containerd(config.replace(DEFAULT_HANDLER, DEFAULT_HANDLER + setting))

    def enable_nri(self, containerd):
        """Run another build of containerd, with NRI on. Only this node sees the mount over the lab's build."""
        self.run("mount", "--no-mtab", "--bind", containerd, self.lab.layout.packages / "bin/containerd")
        self._restart_containerd(self._config() + NRI)

    def restart_kubelet(self):
        self._restart(KUBELET_CONFIG)

    def _restart(self, config):
        """End this node's program that was given this config file. The node starts it again."""
        namespace = Path(f"/proc/{self.init}/ns/pid").readlink()
        found = [pid for pid, command in self.lab.processes().items() if f"--config={config}" in command]
        (pid,) = (pid for pid in found if Path(f"/proc/{pid}/ns/pid").readlink() == namespace)
        os.kill(pid, signal.SIGTERM)
        eventually(lambda: not Path(f"/proc/{pid}").exists())

    def _config(self):
        return self.path(CONTAINERD_CONFIG).read_text()

    def _restart_containerd(self, config):
        self.path(CONTAINERD_CONFIG).write_text(config)
        self._restart(CONTAINERD_CONFIG)
        eventually(lambda: self.run("ctr", "version", check=False).returncode == 0)
