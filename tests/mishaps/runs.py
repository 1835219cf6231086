"""`aiconform run` against the loopback server."""

import subprocess

import yaml

from tests.in_process import invoke
from tests.support import COMMAND, Result, Running, environment

# The one scenario that needs no controller. It creates a namespace and a claim.
STORES_A_CLAIM = ("--scenario", "dra_support/The DRA API is served")
# A run that has no scenario, and so starts no pytest.
WAIVED = ("-r", "gpu_sharing")
WAIVER = {"notApplicable": {"gpu_sharing": "whole GPUs"}}


def _arguments(kubeconfig, options, config):
    folder = kubeconfig.parent
    (folder / "config.yaml").write_text(yaml.safe_dump(config or {}))
    return ["run", *options, "--kubeconfig", kubeconfig, "--config", folder / "config.yaml", "-o", folder / "out"]


def run(kubeconfig, *options, config=None):
    """Run it in this process, with its reports in `out` beside the kubeconfig."""
    done = invoke(*_arguments(kubeconfig, options, config))
    return Result(done.returncode, done.stdout + done.stderr, kubeconfig.with_name("out"))


def start(kubeconfig, *options, config=None, stdout=None, command=(COMMAND,)):
    """Start it as a process of its own."""
    with kubeconfig.with_name("output").open("w") as log:
        arguments = [*command, *_arguments(kubeconfig, options, config)]
        process = subprocess.Popen(arguments, stdout=stdout or log, stderr=log, env=environment())
    return Running(process, kubeconfig.with_name("out"))
