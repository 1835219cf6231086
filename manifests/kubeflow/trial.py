"""One Katib trial. Its score depends on the nonce, so it cannot be known without running the trial."""

import contextlib
import json
import os
import sys
import time
import zlib
from pathlib import Path


def is_alone() -> bool:
    """Return whether the pod's containers share a process namespace, and no other container has started."""
    parents = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents.append(status.read_text().rpartition(")")[2].split()[1])
    return parents.count("0") == 2  # the pod's pause process, and this container's first process


nonce = sys.argv[1]
x = float(os.environ["X"])
score = zlib.crc32(f"{nonce} {x}".encode()) % 1000000
print("aiconform", nonce, json.dumps({"x": x, "score": score}))
print(f"score={score}", flush=True)
# Wait for Katib's metrics collector, whose image may be slow to pull. It fails a trial that ends before it starts.
if Path("/proc/self/fd/1").is_file():
    while is_alone():
        time.sleep(0.5)
    time.sleep(5)
