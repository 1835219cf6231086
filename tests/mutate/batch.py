"""Runs several trials in one `aiconform run`, and records what each one's scenarios showed."""

import contextlib
import threading
import time

from aiconform.kube.client import ApiError
from aiconform.kube.objects import name_of
from tests.lab.lockdowns import for_each_new_namespace
from tests.mutate import fields, policies
from tests.mutate.admission import PRIORITY_CLASSES
from tests.mutate.results import PASSED, worst
from tests.mutate.suite import owner_of
from tests.mutate.trials import ADMISSION, CODE, POLICY, Trial, can_share_a_run, may_disturb

# A mutant often makes a scenario wait in vain. The other deadlines, and all those of policies, are the lab's own.
SHORT_TIMEOUTS = {"podStart": 30, "traffic": 120, "scaleUp": 40, "grace": 3}
# Cheap scenarios that start pods. The first two that no trial of a run affects are its controls.
CONTROLS = (
    "accelerator_metrics/Values are sane for their units",
    "workload_sandboxing/A sandboxed pod has a kernel of its own",
    "secure_accelerator_access/A holder opens exactly what it was granted (device plugin)",
    "gpu_sharing/More pods than devices run on a shared device",
    "high_performance_networking/A network device is found by its attributes",
    "robust_controller/A resource is reconciled into work",
)


def with_controls(batch):
    """Return the batch and its controls. If it leaves none free, the trials on one control wait for another run."""
    if batch[0].type == POLICY:
        return batch, []
    beside = {title: [t for t in batch if can_share_a_run(Trial("", "", [title], {}), t)] for title in CONTROLS}
    if free := [title for title in CONTROLS if beside[title] == batch]:
        return batch, free[:2]
    control = max(CONTROLS, key=lambda title: sum(len(trial.scenarios) for trial in beside[title]))
    return beside[control], [control]


def rule_for(batch, owner, applied):
    """Return the webhook's rule for a batch. It adds the id of each trial that changes an object to `applied`."""

    def rule(obj):
        title = owner(obj)
        prefix, name = fields.split_name(obj["metadata"].get("name") or "")
        for everywhere in batch[0].how.get("everywhere", []):
            obj = policies.applied(everywhere, obj)
        for trial in batch:
            how = trial.how
            after = obj
            if trial.type == ADMISSION and (how["kind"], how["name"]) == (obj["kind"], name):
                if not prefix if how["shared"] else title in trial.scenarios:
                    after = fields.changed(obj, how["path"], how["change"])
            elif trial.type == POLICY and not how["everywhere"] and title in trial.scenarios:
                after = policies.applied(how["policy"], obj)
            if after != obj:
                applied.add(trial.id)
            obj = after
        return obj

    return rule


@contextlib.contextmanager
def _janitor(lab, is_swept):
    stop = threading.Event()

    def sweep(cluster):
        while not stop.wait(1):
            with contextlib.suppress(ApiError):
                for pod in cluster.list("/api/v1/pods", fieldSelector="status.phase=Succeeded"):
                    if is_swept(pod):
                        cluster.delete(f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{name_of(pod)}")

    (thread := threading.Thread(target=sweep, args=(lab.connect(),))).start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def _enforce(lab, batch, stack):
    """Put the batch's policies in force that are not admission webhooks, until the stack is closed."""
    everywhere = batch[0].how["everywhere"]
    swept = [trial.scenarios[0] for trial in batch if policies.JANITOR in (trial.how["policy"], *everywhere)]
    if swept:
        stack.enter_context(_janitor(lab, lambda pod: bool(everywhere) or owner_of(lab, pod) in swept))
    if policies.DEFAULT_PRIORITY in everywhere:
        lab.cluster.create(PRIORITY_CLASSES, {"metadata": {"name": "standard"}, "value": 1000, "globalDefault": True})
        stack.callback(lab.cluster.delete, f"{PRIORITY_CLASSES}/standard")

    def provide(cluster, namespace):
        for plural, spec in (policies.IN_NAMESPACES[name] for name in everywhere if name in policies.IN_NAMESPACES):
            cluster.create(f"{namespace}/{plural}", {"metadata": {"name": "standard"}, "spec": spec})

    if policies.IN_NAMESPACES.keys() & everywhere:
        stack.enter_context(for_each_new_namespace(lab, provide))


def run(suite, lab, webhook, results, batch, deadline):
    batch, controls = with_controls(batch)
    is_policies = batch[0].type == POLICY
    applied = lab.load({trial.how["file"]: trial.id for trial in batch if trial.type == CODE})
    titles = [*controls, *(title for trial in batch for title in trial.scenarios)]
    with contextlib.ExitStack() as stack:
        stack.enter_context(webhook.applying(rule_for(batch, lambda obj: owner_of(lab, obj), applied)))
        if is_policies:
            _enforce(lab, batch, stack)
        ran = suite.run(lab, titles, {} if is_policies else SHORT_TIMEOUTS, deadline)
    outcomes = [ran[title]["outcome"] for title in controls if title in ran]
    for trial in batch:
        own = [ran[title] | {"title": title} for title in trial.scenarios if title in ran]
        if not own or (len(own) < len(trial.scenarios) and worst(own)["outcome"] == PASSED):
            continue  # the time ran out
        scenario = worst(own)
        name = trial.how.get("name")
        results.add(
            trial=trial.id,
            scenario=scenario["title"],
            open=[title for title in trial.scenarios if ran.get(title, {}).get("outcome") != PASSED],
            **{key: scenario[key] for key in ("outcome", "reason", "findings", "seconds")},
            applied=trial.id in applied,
            rejected=trial.id in applied and f"-{name}: the API server rejected it" in scenario["reason"],
            controls_passed=set(outcomes) == {PASSED},
            disturbers=[other.id for other in batch if may_disturb(other, trial)],
        )
    if time.monotonic() < deadline:
        lab.reset()
