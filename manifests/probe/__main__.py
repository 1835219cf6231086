"""Each verb is a module. Its answers are JSON on marked lines, of which the suite reads the last."""

import importlib
import json
import os
import signal
import sys

from . import Json, inspect

signal.signal(signal.SIGTERM, lambda *_: os._exit(0))  # process 1 ignores it otherwise
args = json.loads(sys.argv[2])
seen = inspect.look(args) if "device_paths" in args else {}


def answer(result: Json) -> None:
    print(f"aiconform {args['run']} {json.dumps(seen | result)}", flush=True)


importlib.import_module(f".{sys.argv[1]}", __package__).run(args, answer)
