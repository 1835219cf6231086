"""The lab's faults in the operator."""

from aiconform.lab.faults.base import Fault, faults_of

_RECONCILED = "A resource is reconciled into work"
_WEBHOOK = "The operator's own webhook refuses a bad resource"


FAULTS = (
    *faults_of(
        "robust_controller",
        (
            "operator-unready",
            "the operator's pod is not ready, so its webhook is down",
            "The operator's pods are healthy",
            _WEBHOOK,
        ),
        (
            "operator-only-claims",
            "the operator sets a custom resource's status to Running, but creates no pods",
            _RECONCILED,
        ),
        (
            "operator-runs-other-work",
            "the operator's pod runs a different command than the custom resource specifies",
            _RECONCILED,
        ),
        ("operator-status-stuck", "a custom resource's status stays Pending while its pods run", _RECONCILED),
        ("operator-status-failed", "a custom resource's status says Failed while its pods run", _RECONCILED),
        ("operator-starts-one-worker", "the operator starts one worker, however many are asked for", _RECONCILED),
        ("operator-webhook-accepts-all", "the operator's webhook accepts anything", _WEBHOOK),
        ("operator-never-repairs", "the operator does not replace a deleted pod", "A deleted child comes back"),
        (
            "operator-orphans-children",
            "deleting a custom resource leaves its pods behind",
            "Deleting a resource removes its children",
        ),
        ("operator-no-webhooks", "the operator is installed without its webhook"),
    ),
    Fault(
        "operator-foreign-webhook",
        "robust_controller",
        "another webhook rejects the invalid resource before the operator's webhook sees it",
        (),
        True,
    ),
)
