"""A profile that brings its own commands is judged like any other, and a wrong profile fails no platform."""

import pytest

from tests.lab.scenarios import DRA_POD, assert_inconclusive, assert_passed, scenario

pytestmark = [pytest.mark.lab, pytest.mark.usefixtures("quiet")]
LOAD = "accelerator_metrics/Load on a device"
READ_AGAIN = """
import os, sys, time
device = os.open(sys.argv[1], os.O_RDONLY)
while True:
    os.posix_fadvise(device, 0, 0, os.POSIX_FADV_DONTNEED)
    os.pread(device, 512, 0)
    time.sleep(0.01)
"""
COMMANDS = {
    "identity": "pci",  # with these two alone, neither scenario could pass
    "load": "none",
    "image": "docker.io/library/python:3.12-slim",
    "identityCommand": ["sh", "-c", 'read id < "$1" && echo "$id"', "sh", "$path"],
    # The reader is a daemon, which the end of the load must stop too.
    "loadCommand": [
        "sh",
        "-c",
        '(python3 -c "import os; os.setsid()$2" "$1" &); python3 -c "import signal; signal.pause()"',
        "sh",
        "$path",
        READ_AGAIN,
    ],
}


def profile(lab, keys):
    return {"accelerators": [lab.settings()["accelerators"][0] | keys]}


def test_commands_pass_a_good_platform_and_fail_a_broken_one(lab):
    config = profile(lab, COMMANDS)
    assert_passed(lab.run(scenarios=[DRA_POD, LOAD], config=config))
    with lab.broken("dra-wrong-device"):
        broken = scenario(lab.run(scenarios=[DRA_POD], config=config), DRA_POD)
    assert (broken["outcome"], "the ResourceClaim was allocated SIM-" in broken["reason"]) == ("failed", True)


def test_wrong_device_paths_give_the_containers_own_files(lab):
    result = lab.run(scenarios=[DRA_POD], config=profile(lab, {"devicePaths": ["/dev/accel*"]}))
    assert_inconclusive(result, 'set devicePaths to ["/dev/simaccel[0-9]*"]')
