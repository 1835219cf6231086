"""Watches which accelerators the container can open for `seconds`, then exits, and looks again once it is restarted."""

import json
import sys
import time
from pathlib import Path

from . import Answer, Json, inspect

OPENABLE = ("open", "busy")


def watch(args: Json) -> list[Json]:
    """Return each different view that the container had in that time, beginning with the first."""
    deadline = time.monotonic() + args["seconds"]
    views = [inspect.look(args)]
    while time.monotonic() < deadline:
        time.sleep(min(1, args["seconds"] / 4))
        # A device that is known to open is left alone until the end, since some reset after each close.
        opened = {file["path"] for file in views[-1]["device_files"] if file["state"] in OPENABLE}
        if {str(path) for path in inspect.device_nodes(args)} != opened or time.monotonic() >= deadline:
            view = inspect.look(args)
            if view != views[-1]:
                views.append(view)
    return views


def run(args: Json, answer: Answer) -> None:
    saved = Path(args["folder"], "views.json")  # in a volume, which outlives the container
    if saved.exists():
        answer({"views": json.loads(saved.read_text()), "restarted": True})
        return
    views = watch(args)
    saved.write_text(json.dumps(views))
    answer({"views": views, "restarted": False})
    sys.exit()
