"""Stands in for the command in a CI job. `doctor` finds something missing, and `run` ends as $RUN_ENDS says.

That is an exit status, or "cancelled" to wait for a signal. Each call's arguments are appended to $CALLS.
"""

import json
import os
import signal
import sys
import time
from pathlib import Path


def wait_for_a_signal():
    """As in the real command, a second signal ends it with no report."""
    stops = {signal.SIGINT, signal.SIGTERM}
    signal.pthread_sigmask(signal.SIG_BLOCK, stops)
    Path(os.environ["CALLS"]).with_name("waiting").touch()
    deadline = time.monotonic() + 10
    while not signal.sigpending():
        if time.monotonic() > deadline:
            sys.exit("no signal reached aiconform")
        time.sleep(0.01)
    signal.sigwait(stops)
    time.sleep(0.1)
    if signal.sigpending():
        sys.exit(130)


def run(folder):
    ends = os.environ["RUN_ENDS"]
    if ends == "2" or "token" not in Path(os.environ["KUBECONFIG"]).read_text():
        return 2
    if ends == "cancelled":
        wait_for_a_signal()
    (folder / "dra_support").mkdir(parents=True, exist_ok=True)
    for name in ("report.json", "junit.xml", "dra_support/junit.xml", "dra_support/evidence.md"):
        (folder / name).write_text("tonight")
    return 3 if ends == "cancelled" else int(ends)


def main(command, *arguments):
    with Path(os.environ["CALLS"]).open("a") as calls:
        print(json.dumps([command, *arguments]), file=calls)
    if command == "run":
        return run(Path(arguments[arguments.index("-o") + 1]))
    if command == "report":
        return 0 if Path(arguments[0], "report.json").exists() else 2
    return 3 if command == "doctor" else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
