"""Reports for tests of what is made from them."""

from datetime import UTC, datetime, timedelta

from aiconform.checklist import CATEGORY_OF, LEVELS
from aiconform.report import folder
from aiconform.report.model import Cluster, Report, Requirement, Scenario, Step, Verdicts
from aiconform.report.platform import Platform
from aiconform.runner.verdicts import exit_code

OUTCOMES = {"passed": "passed", "failed": "failed", "inconclusive": "inconclusive", "not-offered": "failed"}


def run(number=1, release="1.37", only=None, **verdicts):
    """Every MUST passed, but for `verdicts`. With `only`, the others were not run."""
    musts = [name for name, level in LEVELS[release].items() if level == "MUST"]
    wanted = dict.fromkeys(musts if only is None else only, "passed") | verdicts
    started, requirements = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=number), []
    for name, verdict in wanted.items():
        outcome, reason = OUTCOMES.get(verdict), f"what run {number} saw"
        steps = [Step(text="Then it holds", outcome=outcome, seconds=1, observed=["seen"])] if outcome else []
        scenario = {"name": "One", "reason": reason * (outcome != "passed"), "started": started, "seconds": 10}
        requirements.append(
            Requirement(
                id=name,
                category=CATEGORY_OF[name],
                level=LEVELS[release].get(name, "OPTIONAL"),
                deciding=name in musts,
                verdict=verdict,
                verdicts=Verdicts(baseline=verdict, full=verdict, strict=verdict),
                reason=reason,
                scenarios=[Scenario(outcome=outcome, steps=steps, **scenario)] if outcome else [],
            )
        )
    left_out = [name for name in musts if name not in wanted]
    return Report(
        suite_version="0.1.0",
        run_id=f"run{number}",
        started=started,
        seconds=20,
        cluster=Cluster(context="prod", server="https://api.example", version=f"v{release}.2", uid="u1"),
        checklist=release,
        strict=False,
        simulated=False,
        interrupted=False,
        partial=bool(left_out),
        left_out=left_out,
        exit_code=exit_code(requirements, False),
        requirements=requirements,
    )


def platform(kernel="6.8.0", kueue="v0.14.1", nodes=3):
    software = {"osImage": "Ubuntu 24.04", "kernel": kernel, "containerRuntime": "containerd://2.0.4"}
    images = [{"name": f"registry.k8s.io/kueue/kueue:{kueue}"}]
    return Platform(
        nodes=[software | {"kubelet": "v1.37.2", "architecture": "amd64", "nodes": nodes}],
        accelerators=[{"profile": "nvidia", "model": "H100", "driverVersion": "580.95.05", "nodes": nodes}],
        products=[{"name": "Kueue", "version": kueue, "images": images, "requirements": ["gang_scheduling"]}],
    )


def saved(report, parent):
    folder.write(report, parent / report.run_id)
    return parent / report.run_id


def files(top):
    return {path.relative_to(top).as_posix(): path.read_bytes() for path in top.rglob("*") if path.is_file()}
