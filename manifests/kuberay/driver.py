"""Runs its arguments as a command in a Ray task, and prints the command's first line."""

import signal
import subprocess
import sys

import ray


def first_line(command: "list[str]") -> str:
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        line = next(iter(process.stdout or ()), "")
        process.kill()
    return line


ray.init(address="auto")
print(ray.get(ray.remote(first_line).remote(sys.argv[1:])), flush=True)
signal.pause()
