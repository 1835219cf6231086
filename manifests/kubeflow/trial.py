"""One trial. Its score cannot be known without running it."""

import contextlib
import json
import os
import sys
import time
import zlib
from pathlib import Path


def is_alone() -> bool:
    """Whether the pod's containers share their processes, and no other container has started."""
    parents = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents.append(status.read_text().rpartition(")")[2].split()[1])
    return parents.count("0") == 2  # the pod's own first process, and this container's


nonce, x = sys.argv[1], float(os.environ["X"])
score = zlib.crc32(f"{nonce} {x}".encode()) % 1000000
print("aiconform", nonce, json.dumps({"x": x, "score": score}))
print(f"score={score}", flush=True)
# Katib's collector fails the trial if it starts too late to see it run, and its image may take long to pull.
if Path("/proc/self/fd/1").is_file():
    while is_alone():
        time.sleep(0.5)
    time.sleep(5)
