"""`make bench`. It prints figures beside their targets, and fails only if it could not measure."""

import signal
import sys
import traceback

from tests.bench import baseline, hard, history, large, speed
from tests.bench.table import NotMeasured, row

PARTS = {
    "speed": speed.main,
    "one-accelerator": speed.one_accelerator,
    "one-pool": speed.one_pool,
    "from-zero": speed.from_zero,
    "large": large.main,
    "hard": hard.main,
    "history": history.main,
}
GROUPS = {"shapes": ["one-accelerator", "one-pool", "from-zero"]}
DEFAULT = ["speed", "shapes", "large"]


def main(names):
    """Run the named parts, going on after one that fails, and return the exit status or an error message."""
    chosen = dict.fromkeys(part for name in names or DEFAULT for part in GROUPS.get(name, [name]))
    if unknown := chosen.keys() - PARTS.keys():
        return f"there is no part {unknown.pop()}: choose among {', '.join([*PARTS, *GROUPS])}"
    if chosen.keys() & {"speed", "one-accelerator", "large"}:
        try:
            baseline.command()
        except NotMeasured as error:
            return str(error)
    row("Measure", "This commit", "Against", "Ratio", "Target")
    failed = []
    for name in chosen:
        try:
            PARTS[name]()
        except Exception as error:
            print(f"{name}: {error if isinstance(error, NotMeasured) else traceback.format_exc()}", flush=True)
            failed.append(name)
    return f"Not measured: {', '.join(failed)}" if failed else 0


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is stopped
    sys.exit(main(sys.argv[1:]))
