"""Checks that an operator's own admission webhook accepts a valid custom resource, and rejects an invalid one."""

from aiconform.checks.operators.custom_resource import OperatorWorkload
from aiconform.errors import Inconclusive, ObservedViolation, Violation
from aiconform.framework.traffic import Labels
from aiconform.kube import webhooks
from aiconform.kube.objects import Json
from aiconform.providers.operators import Configured, Operator

# The API server calls validating webhooks side by side, and returns the denial that comes first.
ATTEMPTS = 20


def _is_judged_by_status(operator: Operator) -> bool:
    return isinstance(operator, Configured) and bool(operator.settings.ready)


def require_accepts_valid(work: OperatorWorkload, own: list[str]) -> None:
    """Require that a dry run of the valid resource is accepted."""
    denial = work.dry_run_denial(valid=True)
    if not denial:
        return
    # A built-in resource may not suit every release or setup, and an example may not have been adapted to the cluster.
    is_known_valid = isinstance(work.operator, Configured) and not _is_judged_by_status(work.operator)
    if is_known_valid and webhooks.denying_webhook(denial) in set(own) - set(work.foreign_webhooks()):
        raise Violation(f"the operator's admission webhook rejected a valid custom resource: {denial}")
    advice = ". Correct operator.resource in the config" if isinstance(work.operator, Configured) else ""
    raise Inconclusive(
        "the valid custom resource was rejected, so rejecting the invalid one would prove nothing about the "
        f"operator's webhook: {denial}{advice}"
    )


def require_rejects_invalid(work: OperatorWorkload, own: list[str]) -> None:
    """Require that one of the webhooks `own` rejects a dry run of the invalid resource."""
    foreign = work.foreign_webhooks()
    expected = work.operator.DENIAL_MESSAGE
    for attempt in range(ATTEMPTS):
        denial = work.dry_run_denial(valid=False, record=not attempt)
        if not denial:
            raise _accepted(work, own)
        webhook = webhooks.denying_webhook(denial)
        if webhook in own and (webhook not in foreign or (expected and expected in denial)):
            work.workspace.observe(denial)
            return
        if not webhook:
            break
    work.workspace.observe(str(denial))
    if webhook in own:
        raise Inconclusive(
            f"a webhook named {webhook} rejected the invalid custom resource, but the operator and another product "
            "both have one of that name, so which of them did it cannot be determined"
        )
    rejected_by = f"another webhook, {webhook}" if webhook else "the schema or a policy"
    raise Inconclusive(
        f"the invalid custom resource was rejected by {rejected_by}, so the operator's own webhook was not "
        f"tested. {work.operator.other_webhook_advice}"
    )


def _is_kept(valid: object, invalid: object, stored: object) -> bool:
    """Return whether `stored` still has all that `invalid` changes in `valid`."""
    if invalid == valid:
        return True
    if isinstance(invalid, list) and isinstance(stored, list):
        before = dict(enumerate(valid)) if isinstance(valid, list) else {}
        return _is_kept(before, dict(enumerate(invalid)), dict(enumerate(stored)))
    if isinstance(invalid, dict) and isinstance(stored, dict):
        before = valid if isinstance(valid, dict) else {}
        # The suite itself sizes a container's resources for the namespace.
        keys = invalid.keys() - ({"resources"} if "image" in invalid else set())
        return all(_is_kept(before.get(key), invalid[key], stored.get(key)) for key in keys)
    return invalid == stored


def excluding_webhook(own: list[Json], namespace: Json) -> str | None:
    """Return the name of one of these webhooks that is not called for objects in the namespace."""
    name = {"kubernetes.io/metadata.name": namespace["metadata"]["name"]}
    labels = Labels(namespace["metadata"].get("labels", {}) | name, is_complete=True)
    return next((str(hook["name"]) for hook in own if not labels.match(hook.get("namespaceSelector"))), None)


def _accepted(work: OperatorWorkload, own: list[str]) -> Exception:
    """Return the error for an invalid resource that was accepted, which the webhook may never have been shown."""
    workspace = work.workspace
    kind = work.resource["kind"]
    entries = work.own_webhook_entries()
    if webhook := excluding_webhook(entries, workspace.run_namespace.ensure()):
        return Inconclusive(
            f"the namespaceSelector of the operator's webhook {webhook} leaves out namespace {workspace.namespace}, "
            "so the webhook was not tested. Set namespace in the config to one that it selects"
        )
    valid, invalid = (work.manifest("bad", valid=is_valid) for is_valid in (True, False))
    stored = workspace.dry_run(work.manifest("bad", valid=False))
    labels = Labels(stored["metadata"].get("labels", {}), is_complete=True)
    if picky := [hook["name"] for hook in entries if not labels.match(hook.get("objectSelector"))]:
        return Inconclusive(
            f"the objectSelector of the operator's webhook {picky[0]} leaves out the suite's {kind}, so the webhook "
            "was not tested. Add the labels that it selects to probe.labels in the config"
        )
    if not _is_kept(valid, invalid, stored):
        return Inconclusive(
            f"admission changed the invalid {kind} before it was validated, so the operator's webhook was not tested. "
            f"{work.operator.other_webhook_advice}"
        )
    accepted = f"the operator's admission webhook ({', '.join(own)}) accepted an invalid {kind}"
    if _is_judged_by_status(work.operator):
        return Inconclusive(
            f"{accepted}. Either it validates nothing, or this release allows what operator.invalid changes. "
            "Set operator.invalid in the config to a change that it rejects"
        )
    return ObservedViolation(f"{accepted}, which it should have rejected")
