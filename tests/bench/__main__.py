"""`make bench`. It prints figures beside their targets, and fails only if it could not measure."""

import sys

from tests.bench import large, speed

PARTS = {"speed": speed.main, "shapes": speed.shapes, "large": large.main}

if unknown := set(sys.argv[1:]) - PARTS.keys():
    sys.exit(f"there is no part {unknown.pop()}: choose among {', '.join(PARTS)}")
for name in sys.argv[1:] or PARTS:
    PARTS[name]()
