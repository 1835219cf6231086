"""Sends a scenario's create requests: each object is labelled, sized for the namespace and recorded."""

import functools
from typing import TYPE_CHECKING

from aiconform.framework import pod_settings, requests
from aiconform.framework.labels import RUN_LABEL
from aiconform.framework.namespace import AdmissionDenied, post
from aiconform.kube import limits
from aiconform.kube.client import ApiError
from aiconform.kube.objects import Json, name_of
from aiconform.kube.wait import NotYet
from aiconform.report.model import Request

if TYPE_CHECKING:
    from aiconform.framework.workspace import Workspace


def submit(
    workspace: "Workspace", obj: Json, *, record: bool, dry_run: bool = False, wait_for_quota: bool = True
) -> tuple[Json, Json]:
    """Label an object, size it for the namespace and create it. Return it as it was sent, and as it was stored.

    This waits if other scenarios are using the quota.
    """
    obj["metadata"].setdefault("labels", {})[RUN_LABEL] = workspace.run_id
    obj = pod_settings.applied(workspace.config.probe, obj)
    sent = obj
    reread = dry_run
    request = Request(verb="create", dry_run=dry_run)

    def try_create() -> tuple[Json, Json]:
        nonlocal sent, reread
        sent = _fit(workspace, obj, reread=reread)
        reread = True
        try:
            stored = post(workspace.cluster, workspace.paths.collection(sent), sent, dry_run=dry_run)
        except (AdmissionDenied, ApiError) as error:
            denial = error.cluster_message if isinstance(error, AdmissionDenied) else error.message
            if wait_for_quota and limits.is_transient_quota_error(denial):
                raise NotYet(f"{error}. Raise the quota, or run with -j 1") from error
            if isinstance(error, AdmissionDenied) and _fit(workspace, obj, reread=True) != sent:
                raise NotYet(str(error)) from error  # the limits have changed, so a new size may fit
            raise
        request.cluster_ip = requests.cluster_ip(stored)
        return sent, stored

    try:
        with requests.answered(request):
            try:
                return try_create()
            except NotYet:
                what = f"a {obj['kind']} to fit in the ResourceQuota of namespace {workspace.namespace}"
                return workspace.wait(what, try_create, workspace.timeouts.release)
    finally:
        if record:
            record_object(workspace, sent, request)


def _fit(workspace: "Workspace", obj: Json, *, reread: bool) -> Json:
    """Return an object sized for the namespace's LimitRanges and quotas.

    A pod uses the cached limits unless `reread` is set, since one that does not fit is rejected at once.
    """
    if obj["kind"] != "Pod" or reread:
        return limits.fit_to_namespace(workspace.cluster, workspace.namespace, obj)
    return limits.fit_to_limits(obj, *namespace_limits(workspace))


def namespace_limits(workspace: "Workspace") -> tuple[list[Json], list[str]]:
    """Return the namespace's LimitRange entries and what its quotas count, as they were first read."""
    read = functools.partial(limits.read_limits, workspace.cluster, workspace.namespace)
    ranges, counted = workspace.share(f"the limits of {workspace.namespace}", read)
    return ranges, counted


def record_object(workspace: "Workspace", sent: Json, request: Request) -> None:
    """Add an object to the current step's evidence, and what it needs to the replay."""
    request.path = f"{workspace.paths.collection(sent)}/{sent['metadata'].get('name', '')}"
    workspace.journal.record_applied(sent, request)
    namespace = workspace.run_namespace.ensure()
    for needed in requests.prerequisites(sent, namespace, workspace.run_id, workspace.config.probe):
        workspace.journal.record_prerequisite(needed)


def record_prerequisite(workspace: "Workspace", sent: Json) -> None:
    """Add an object to the replay, but not to the evidence."""
    kept = sent | {"metadata": sent["metadata"] | {"namespace": workspace.paths.namespace_of(sent)}}
    if (sent["kind"], name_of(sent)) == ("ConfigMap", workspace.shared_name("probe")):
        workspace.share(requests.PROBE_PROGRAM, lambda: sent["data"])
        del kept["data"]
    workspace.journal.record_prerequisite(kept)
