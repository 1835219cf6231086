"""One trial. Its score cannot be known without running it."""

import json
import os
import sys
import zlib

nonce, x = sys.argv[1], float(os.environ["X"])
score = zlib.crc32(f"{nonce} {x}".encode()) % 1000000
print("aiconform", nonce, json.dumps({"x": x, "score": score}))
print(f"score={score}")
