"""What the tests of interrupted runs share."""

import contextlib
from pathlib import Path


def children(pid):
    found = []
    for thread in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(OSError):  # it has ended
            found += map(int, (thread / "children").read_text().split())
    return found


def assert_interrupted(result, ids):
    """Assert that a run says it was interrupted, failed nothing, and wrote every report for these requirements."""
    assert (result.status, result.report["exitCode"], result.report["interrupted"]) == (3, 3, True), result.output
    assert result.verdicts().keys() == set(ids)
    assert set(result.verdicts().values()) <= {"passed", "inconclusive"}
    wanted = ["report.html", "junit.xml", *(f"{name}/{file}" for name in ids for file in ("junit.xml", "evidence.md"))]
    assert all((result.folder / name).stat().st_size for name in wanted)
