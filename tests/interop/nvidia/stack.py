"""Sets NVIDIA's programs up on a node, with the variables that their charts and the GPU Operator give them."""

import json
import os
import shutil
import signal
import stat
import subprocess

import yaml

from tests.support import COMMAND, Running, environment

PROGRAMS = (
    "nvidia-device-plugin",
    "gpu-feature-discovery",
    "gpu-kubelet-plugin",
    "nvidia-ctk-installer",
    "nvidia-ctk",
    "nvidia-cdi-hook",
    "nvidia-container-runtime",
    "nvidia-container-runtime.cdi",
    "nvidia-container-runtime-hook",
)
LIBRARIES = ("libnvidia-ml.so", "libcuda.so")
FILES = (*PROGRAMS, *LIBRARIES, "profile.yaml")
NRI_CONTAINERD = "containerd"  # optional; the lab's own build ignores the CDI devices that an NRI plugin adds
# The installer copies these, but only the legacy mode uses them, and that needs NVIDIA's kernel module.
LEGACY_FILES = (
    "bin/nvidia-container-runtime.legacy",
    "bin/nvidia-container-cli",
    "lib64/libnvidia-container.so.1",
    "lib64/libnvidia-container-go.so.1",
)

GPUS = 3
RESOURCE = "nvidia.com/gpu"
DRA_DRIVER = "gpu.nvidia.com"
SLICES = "/apis/resource.k8s.io/v1/resourceslices"
RUN_SECONDS = 240

DRIVER_ROOT = "/run/nvidia/driver"
ARTIFACTS = "/run/nvidia/artifacts"
BIN = f"{ARTIFACTS}/usr/bin"
TOOLKIT = "/run/nvidia/installed/toolkit"
TOOLKIT_CONFIG = f"{TOOLKIT}/.config/nvidia-container-runtime/config.toml"
PROFILE = f"{DRIVER_ROOT}/config/config.yaml"
# Without its profile, the mock in a pod makes up other GPUs.
PROFILE_MOUNT = json.dumps(
    {"destination": "/config/config.yaml", "source": PROFILE, "type": "bind", "options": ["bind", "ro"]}
)
DRIVER_ENV = {
    "NVIDIA_DRIVER_ROOT": DRIVER_ROOT,
    "DRIVER_ROOT_CTR_PATH": DRIVER_ROOT,
    "NVIDIA_CDI_HOOK_PATH": f"{BIN}/nvidia-cdi-hook",
    "LD_LIBRARY_PATH": f"{DRIVER_ROOT}/usr/lib64",
}
INSTALLER_ENV = {
    "ROOT": "/run/nvidia/installed",
    "TOOLKIT_SOURCE_ROOT": ARTIFACTS,
    "RUNTIME": "containerd",
    "NO_RUNTIME_CONFIG": "true",  # it would write under the host's /etc
    "CREATE_DEVICE_NODES": "none",
    "NVIDIA_CONTAINER_RUNTIME_RUNTIMES": "runc",
}
RUNTIMES = {"nvidia": "nvidia-container-runtime", "nvidia-cdi": "nvidia-container-runtime.cdi"}


class Stack:
    """A node with the mock driver, on which a test starts the rest of NVIDIA's software."""

    def __init__(self, node, programs):
        self.node = node
        self.lab = node.lab
        self.programs = programs
        for name in PROGRAMS:
            shutil.copy(programs / name, node.path(f"{BIN}/{name}"))
        for name in LEGACY_FILES:
            node.path(f"{ARTIFACTS}/usr/{name}").touch(0o755)
        self._install_driver()
        node.set_runtime("runc", ["runc"], PROFILE_MOUNT)

    def _install_driver(self):
        profile = yaml.safe_load((self.programs / "profile.yaml").read_text())
        assert len(profile["devices"]) >= GPUS, f"profile.yaml must describe at least {GPUS} GPUs"
        profile["devices"] = profile["devices"][:GPUS]
        # The mock hides GPUs by whether /dev/nvidia<index> exists, so no minor number may be an index.
        numbers = self.node.make_devices(2 * GPUS)[GPUS:]
        for device, number in zip(profile["devices"], numbers, strict=True):
            device["minor_number"] = os.minor(number)
            self._make_device_node(f"nvidia{os.minor(number)}", number)
        for minor, name in enumerate(("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")):
            self._make_device_node(name, os.makedev(60, minor))  # a major that is set aside for experiments
        for library in LIBRARIES:
            versioned = f"{library}.{profile['system']['driver_version']}"
            shutil.copy(self.programs / library, self.node.path(f"{DRIVER_ROOT}/usr/lib64/{versioned}"))
            self.node.path(f"{DRIVER_ROOT}/usr/lib64/{library}.1").symlink_to(versioned)
        self.node.path(f"{DRIVER_ROOT}/usr/bin/nvidia-smi").touch(0o755)
        self._write_profile(profile)

    def _write_profile(self, profile):
        # PyYAML leaves a serial number unquoted, and the mock then drops the whole profile.
        self.node.path(PROFILE).write_text(json.dumps(profile))

    def _make_device_node(self, name, number):
        path = self.node.path(f"{DRIVER_ROOT}/dev/{name}")
        os.mknod(path, stat.S_IFCHR, number)
        path.chmod(0o666)

    def become_vgpu_guest(self):
        profile = yaml.safe_load(self.node.path(PROFILE).read_text())
        profile["device_defaults"] |= {"name": "GRID T4-4Q", "virtualization": {"mode": "vgpu"}}
        self._write_profile(profile)

    def install_toolkit(self, settings):
        """Run the toolkit's installer, as the Operator does. `settings` is the chart's `toolkit.env`."""
        env = DRIVER_ENV | INSTALLER_ENV | settings
        if settings.get("ENABLE_NRI_PLUGIN") == "true":
            self.node.start("toolkit", f"{BIN}/nvidia-ctk-installer", env=env)
            self.node.wait_until(lambda: self.node.has_logged("toolkit", "Waiting for signal"))
        else:
            self.node.stop("toolkit")
            self.node.run(f"{BIN}/nvidia-ctk-installer", "--no-daemon", env=env)

    def configure_toolkit(self, settings):
        """Change keys of the toolkit's config.toml, as on a node that has no Operator."""
        changes = [f"--set={key}={value}" for key, value in settings.items()]
        self.node.run(f"{BIN}/nvidia-ctk", "config", "--in-place", f"--config-file={TOOLKIT_CONFIG}", *changes)

    def _use_runtime(self, handler, program):
        # The installer's own wrapper falls back to runc where NVIDIA's kernel module is not loaded.
        config = f"NVIDIA_CTK_CONFIG_FILE_PATH={TOOLKIT_CONFIG}"
        self.node.set_runtime(handler, ["env", config, f"{TOOLKIT}/{program}.real"], PROFILE_MOUNT)

    def make_runtime_the_default(self):
        self._use_runtime("runc", RUNTIMES["nvidia"])

    def add_runtime_classes(self):
        for handler, program in RUNTIMES.items():
            self._use_runtime(handler, program)
            self.add_runtime_class(handler)
        self.node.add_handlers(*RUNTIMES)

    def add_runtime_class(self, name):
        self.lab.apply(
            {"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": name}, "handler": name}
        )

    def enable_nri(self):
        shutil.copy(self.programs / NRI_CONTAINERD, self.node.path(f"{BIN}/containerd"))
        self.node.enable_nri(f"{BIN}/containerd")

    def _plugin_config(self, replicas):
        config = {"version": "v1"}
        if replicas > 1:
            config["sharing"] = {"timeSlicing": {"resources": [{"name": RESOURCE, "replicas": replicas}]}}
        self.node.path("/run/nvidia/plugin.yaml").write_text(yaml.safe_dump(config))
        return {"CONFIG_FILE": "/run/nvidia/plugin.yaml"}

    def _listed(self, field):
        status = self.lab.cluster.get(f"/api/v1/nodes/{self.node.name}")["status"]
        return int(status[field].get(RESOURCE, 0))

    def start_plugin(self, settings, replicas=1):
        """Start or restart the device plugin. `settings` is the chart's `devicePlugin.env`."""
        self._stop_plugin()
        env = DRIVER_ENV | self._plugin_config(replicas) | settings
        self.node.start("plugin", f"{BIN}/nvidia-device-plugin", env=env)
        self.node.wait_until(lambda: self._listed("allocatable") == GPUS * replicas)

    def _stop_plugin(self):
        self.node.stop("plugin")
        self.node.wait_until(lambda: self._listed("allocatable") == 0)

    def remove_plugin(self):
        self._stop_plugin()
        self.node.restart_kubelet()
        self.node.wait_until(lambda: self._listed("capacity") == 0)

    def wait_for_slices(self):
        """A kubelet deletes its node's ResourceSlices as it starts, and the DRA driver then publishes them again."""
        self.node.wait_until(lambda: self.lab.kubectl("get", "resourceslices", "-o", "name"))

    def label_node(self, replicas=1):
        """Run GPU Feature Discovery, and put its labels on the node as Node Feature Discovery would."""
        output = "/run/nvidia/labels"
        env = DRIVER_ENV | self._plugin_config(replicas) | {"GFD_OUTPUT_FILE": output}
        self.node.run(f"{BIN}/gpu-feature-discovery", "--oneshot", "--use-node-feature-api=false", env=env)
        self.add_labels(*self.node.path(output).read_text().split())

    def add_labels(self, *labels):
        self.lab.kubectl("label", "node", self.node.name, "--overwrite", *labels)

    def start_dra_driver(self):
        selector = f"device.driver == '{DRA_DRIVER}' && device.attributes['{DRA_DRIVER}'].type == 'gpu'"
        self.lab.apply(
            {
                "apiVersion": "resource.k8s.io/v1",
                "kind": "DeviceClass",
                "metadata": {"name": DRA_DRIVER},
                "spec": {"selectors": [{"cel": {"expression": selector}}]},
            }
        )
        env = DRIVER_ENV | {"NODE_NAME": self.node.name, "CDI_ROOT": "/run/cdi", "IMAGE_NAME": "unused"}
        self.node.start("dra", f"{BIN}/gpu-kubelet-plugin", env=env)
        self.node.wait_until(lambda: any(entry["spec"].get("devices") for entry in self.lab.cluster.list(SLICES)))

    def remove_dra_driver(self):
        self.node.stop("dra")
        self.lab.kubectl("delete", "deviceclass", DRA_DRIVER)
        self.lab.kubectl("delete", "resourceslices", "--all")  # the kubelet does, half a minute later

    def run(self, *arguments):
        """Run `aiconform run` with the lab's kubeconfig and no config."""
        folder = self.lab.folders.mktemp("run")
        command = [COMMAND, "run", *arguments, "--kubeconfig", self.lab.layout.kubeconfig, "-o", folder / "out"]
        with (folder / "output").open("w") as log:
            process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder, env=environment())
        try:
            process.wait(RUN_SECONDS)
        except subprocess.TimeoutExpired:
            process.send_signal(signal.SIGINT)  # it still writes its report, which says what it was waiting for
        return Running(process, folder / "out").result()
