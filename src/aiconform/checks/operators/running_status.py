"""Checks that a custom resource's own status reports the suite's program, once its pods are known to run it."""

from collections.abc import Iterator

from aiconform.checks.operators import reconcile, reported_status
from aiconform.errors import Inconclusive, Violation
from aiconform.kube.objects import Json, is_true, name_of
from aiconform.kube.wait import NotYet
from aiconform.probes.pods import Probes
from aiconform.providers.operators import Configured, Operator

# The usual names, in lower case, of a true condition or of a phase.
ENDED = {"succeeded", "complete", "completed"}
WORKING = {"ready", "running", "available", "active"} | ENDED
FAILED = {"failed", "error"}
WAITING = {"pending", "new", "created", "creating", "submitted", "initializing", "starting", "notready"}
PHASE_FIELDS = ("phase", "state", "status")
DESCRIBE = "Set operator.running in the config to the status that the resource has while its pods run"


def _states(resource: Json) -> Iterator[tuple[str, str]]:
    """Yield what a status says in the usual places: a word in lower case, and how a message shows it."""
    status = resource.get("status")
    if not isinstance(status, dict):
        return
    for key in PHASE_FIELDS:
        if isinstance(status.get(key), str):
            yield status[key].lower(), f"status.{key}={status[key]}"
    conditions = status.get("conditions")
    for entry in conditions if isinstance(conditions, list) else []:
        if isinstance(entry, dict):
            kind = str(entry.get("type"))
            if entry.get("status") in ("True", True):
                yield kind.lower(), f"the condition {kind}=True"
            elif kind.lower() in WORKING - ENDED:
                yield "notready", f"the condition {kind}={entry.get('status')}"


def _says(resource: Json, words: set[str]) -> str | None:
    return next((text for word, text in _states(resource) if word in words), None)


class _RunningStatus:
    """One resource's status, while the program runs in its pods. The program does not end."""

    def __init__(self, probes: Probes, operator: Operator, created: Json) -> None:
        self.probes = probes
        self.workspace = probes.workspace
        self.operator = operator
        self.created = created
        self.latest = created
        self._title = reconcile.title_of(created)
        self._is_configured = isinstance(operator, Configured)

    def _pods(self) -> list[Json]:
        return self.workspace.pods(self.operator.children(self.created))

    def working(self, resource: Json) -> str | None:
        """Return the part of the status that reports the work, or None if there is none."""
        if not self.operator.running:
            return _says(resource, WORKING)
        return next((str(each) for each in self.operator.running if reported_status.says_ready(resource, each)), None)

    def _report(self) -> str | None:
        """Return what `working` does. Raise NotYet if the status is wrong, or says that the work has not begun."""
        self.latest = self.workspace.read(self.created)
        shown = f"its status is {reported_status.as_text(self.latest)}"
        # An operator in the config may mean by Succeeded that it has created the pods.
        if wrong := _says(self.latest, FAILED if self._is_configured else FAILED | ENDED):
            raise NotYet(shown, Violation(f"{self._title} reports {wrong}, although its pods run the program"))
        report = self.working(self.latest)
        if not report and (self.operator.running or (self._is_configured and _says(self.latest, WAITING))):
            raise NotYet(shown)
        return report

    def report_and_pods(self) -> tuple[str | None, set[str]]:
        """Return the report, and the UIDs of the pods that it is about."""
        return self._report(), {pod["metadata"]["uid"] for pod in self._pods()}

    def describe_change(self) -> str:
        """Describe a status that has not lasted."""
        return f"its status or its pods keep changing; its status is {reported_status.as_text(self.latest)}"

    def excuse(self, error: Violation) -> None:
        """Raise Inconclusive if the status may be true, or the suite may have expected the wrong one."""
        pods = self._pods()
        if not pods or not any(pod["status"].get("phase") == "Running" for pod in pods):
            raise Inconclusive(f"{error}. But its pods have stopped meanwhile. Run again") from error
        if _says(self.latest, FAILED if self._is_configured else FAILED | ENDED):
            return
        if unready := [pod for pod in pods if not is_true(pod["status"], "Ready")]:
            raise Inconclusive(
                f"{error}. That may be right, since pod {name_of(unready[0])} is not Ready. See that pod's events"
            ) from error
        words = {word for word, _ in _states(self.latest)}
        # Any other word may be this operator's own for "running". A condition such as Created stays true.
        is_stuck = not self.latest.get("status") or (words and words <= WAITING)
        if self._is_configured and not (self.operator.running and is_stuck):
            raise Inconclusive(f"{error}. {DESCRIBE}") from error


def require_running(probes: Probes, operator: Operator, created: Json) -> None:
    """Require that the status reports the work, and goes on doing so. A status that is not understood is a finding."""
    status = _RunningStatus(probes, operator, created)
    workspace = probes.workspace
    title = reconcile.title_of(created)
    wanted = " or ".join(map(str, operator.running)) or "a status such as Ready or Running"
    try:
        report, _ = reconcile.wait_reconciled(
            probes,
            created,
            f"{title} to have {wanted}, and to keep it",
            reconcile.steadily(workspace, status.report_and_pods, status.describe_change),
            otherwise="the resource's status does not report the work of its pods",
        )
    except Violation as error:
        status.excuse(error)
        raise
    if report and report == status.working(created):
        workspace.journal.add_finding(
            f"{title} had {report} as it was created, so that does not show that {operator.name} reports its work"
        )
    elif report:
        workspace.observe(f"{title} has {report}")
    elif isinstance(operator, Configured):
        workspace.journal.add_finding(
            f"whether {operator.name} reports its work in the status of a {created['kind']} was not tested, since "
            f"aiconform finds no usual condition or phase there: it is {reported_status.as_text(status.latest)}. "
            f"{DESCRIBE}"
        )
