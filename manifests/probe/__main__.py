"""Runs the module that the verb names.

Each result is one line of JSON, prefixed with the run's ID. aiconform reads the last such line of the pod's log.
"""

import importlib
import json
import os
import signal
import sys

from . import Json, inspect

signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # PID 1 ignores SIGTERM unless it has a handler
args = json.loads(sys.argv[2])
devices = inspect.look(args) if "device_paths" in args else {}


def answer(result: Json) -> None:
    print(f"aiconform {args['run']} {json.dumps(devices | result)}", flush=True)


importlib.import_module(f".{sys.argv[1]}", __package__).run(args, answer)
signal.pause()  # a cluster may delete a finished pod, and its log, before aiconform has read the result
