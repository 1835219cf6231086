"""Records in a scenario's journal what it asked of the API server, and the answer, so that it can be replayed."""

import contextlib
import json
import re
from collections.abc import Iterator
from typing import Literal

from aiconform.config import Probe
from aiconform.errors import ClusterRefusal
from aiconform.framework import pod_settings
from aiconform.framework.journal import Journal
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.namespace import DENIAL_STATUSES
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json
from aiconform.report.model import Answer, Request
from aiconform.report.text import clean
from aiconform.suite import manifest

# The key under which a run shares the files of its probe program. They are too large for every scenario's journal.
PROBE_PROGRAM = "the probe program"


@contextlib.contextmanager
def answered(request: Request) -> Iterator[None]:
    """Set a request's answer from the way in which the block ends."""
    request.answer = Answer.FAILED
    try:
        yield
    except ClusterRefusal as denial:
        request.answer = Answer.REJECTED
        request.message = clean(denial.cluster_message)
        raise
    except Exception as error:
        if isinstance(error, ApiError) and error.status in DENIAL_STATUSES:
            request.answer = Answer.REJECTED
        request.message = clean(error.message if isinstance(error, ApiError) else str(error))
        raise
    request.answer = Answer.ACCEPTED


def cluster_ip(stored: Json) -> str:
    """Return the address of a Service, or "" for a headless one and for any other object."""
    address = stored["spec"].get("clusterIP", "") if stored["kind"] == "Service" else ""
    return "" if address == "None" else str(address)


def _only_prompts_kubelet(patch: Json) -> bool:
    """Return whether a patch only sets the annotation that makes a kubelet sync a pod at once."""
    keys = patch.get("metadata", {}).get("annotations", {})
    return bool(keys) and all(re.fullmatch(r"aiconform\.io/.*retry", key) for key in keys)


@contextlib.contextmanager
def recording_change(journal: Journal, verb: Literal["patch", "delete"], path: str, patch: Json) -> Iterator[None]:
    """Add the patch or the deletion that the block sends to the current step."""
    request = Request(verb=verb, path=path, patch=patch)
    if journal.scenario.steps and not journal.entry.finished and not _only_prompts_kubelet(patch):
        journal.scenario.steps[-1].requests.append(request)
    with answered(request):
        yield


def prerequisites(sent: Json, namespace: Json, run_id: str, probe: Probe) -> Iterator[Json]:
    """Yield what the run created for all its scenarios, and this object needs: its namespace and its PriorityClass."""
    labels = namespace["metadata"].get("labels", {})
    if labels.get(RUN_LABEL) == run_id:  # a replay must never create or delete a namespace of the user's
        own = {key: value for key, value in labels.items() if key != "kubernetes.io/metadata.name"}
        wanted = manifest("namespace", name=namespace["metadata"]["name"])
        wanted["metadata"]["labels"] = own
        yield wanted
    name = f"aiconform-{run_id}"
    if re.search(rf'(?i)priority\w*": "{re.escape(name)}"', json.dumps(sent)):
        priority_class = manifest("priority-class", name=name)
        priority_class["metadata"]["labels"] = {RUN_LABEL: run_id}
        yield pod_settings.applied(probe, priority_class)
