"""`aiconform history` on 1,000 distinct reports, made from the real one in reports/latest. It needs no lab."""

import os
import subprocess
import tempfile
import time
from datetime import timedelta
from pathlib import Path

from aiconform.report import folder
from aiconform.report.model import Outcome, Verdict
from tests.bench.measure import _memory
from tests.bench.table import NotMeasured, row
from tests.support import COMMAND, environment

SOURCE = Path("reports/latest/report.json")
REPORTS = 1000
REQUIREMENTS = 30  # in the worst case; about as many as --all selects


def _add_requirements(report):
    """Add copies of the requirements, without their evidence."""
    real = list(report.requirements)
    for number in range(REQUIREMENTS - len(real)):
        one = real[number % len(real)]
        scenarios = [each.model_copy(update={"steps": [], "prerequisites": []}) for each in one.scenarios]
        report.requirements.append(one.model_copy(update={"id": f"x-check-{number}", "scenarios": scenarios}))


def _break(report, number, night):
    """Fail every requirement after the first night, with other scenarios, long reasons and new versions each time."""
    for requirement in report.requirements:
        requirement.verdict = Verdict.FAILED if night else Verdict.PASSED
        requirement.reason = f"{number} {requirement.id} → <failed> " * 100
        for position, scenario in enumerate(requirement.scenarios):
            scenario.outcome = Outcome.FAILED if night and (night + position) % 3 else Outcome.PASSED
            scenario.reason = scenario.remedy = requirement.reason[:1000]
    report.config = {f"key{key}": f"{number} " * 20 for key in range(20)}
    report.cluster.version = f"v1.34.{number}"


def write(top, flavours, is_failing):
    """Write the reports, and return their mean size in MB."""
    report = folder.read(SOURCE)
    last, size = report.started, 0
    if is_failing:
        _add_requirements(report)
    for number in range(REPORTS):
        night, flavour = divmod(number, flavours)
        report.run_id, report.label = f"{number:08x}", f"flavour-{flavour}"
        report.started = last - timedelta(days=(REPORTS - 1) // flavours - night)
        if is_failing:
            _break(report, number, night)
        (top / report.run_id).mkdir()
        (top / report.run_id / "report.html").touch()
        size += (top / report.run_id / "report.json").write_bytes(report.model_dump_json(indent=2).encode())
    return size / REPORTS / 1e6


def measure(top):
    """Return the command's wall and CPU seconds, and its peak memory in MB."""
    began, before, peak = time.monotonic(), os.times(), 0
    argv = [COMMAND, "history", top, "-o", top / "history.html"]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, text=True, env=environment()) as process:
        while process.poll() is None:
            peak = max(peak, _memory(process.pid)[0])
            time.sleep(0.1)
        if process.returncode or not process.stdout.read().startswith(f"{REPORTS:,} runs"):
            raise NotMeasured("`aiconform history` did not read every report")
    after = os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    return time.monotonic() - began, cpu, peak


def main():
    if not SOURCE.is_file():
        raise NotMeasured(f"there is no {SOURCE}: run `make demo` first")
    for flavours, is_failing in ((6, False), (1, True), (50, True)):
        with tempfile.TemporaryDirectory() as name:
            size = write(Path(name), flavours, is_failing)
            seconds, cpu, peak = measure(Path(name))
            page = (Path(name) / "history.html").stat().st_size / 1e6
        title = f"history: {REPORTS:,} {'failing ' * is_failing}reports of {size:.1f} MB, {flavours} flavour(s)"
        row(title, f"{seconds:.1f} s", target="under 30 s", holds=seconds < 30)
        row("  Its CPU time", f"{cpu:.1f} s")
        row("  Its peak memory", f"{peak:.0f} MB", target="under 500 MB", holds=peak < 500)
        row("  Its page", f"{page:.1f} MB")
