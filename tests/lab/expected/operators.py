"""The verdict and the reason for each fault in the operator."""

EXPECTED = {
    "operator-unready": ("failed", "is Running and not ready|the operator's admission webhook does not answer"),
    "operator-only-claims": ("failed", "did not reconcile the resource: .* no new pod; its status is .*Running"),
    "operator-runs-other-work": ("failed", "did not run the program that the resource specifies"),
    "operator-status-stuck": ("failed", "status does not report the work of its pods: .*its status is .*Pending"),
    "operator-status-failed": ("failed", "reports status.phase=Failed, although its pods run"),
    "operator-starts-one-worker": ("failed", "exactly 2 pod.* it runs in 1 of the resource's 1 pod"),
    "operator-webhook-accepts-all": (
        "failed",
        r"webhook \(trainings.operator.aiconform.example\) accepted an invalid Training",
    ),
    "operator-never-repairs": ("failed", "the resource has no new pod"),
    "operator-orphans-children": ("failed", "a deleted custom resource or its pods were left behind"),
    "operator-no-webhooks": ("inconclusive", "installed without webhooks for Training, so .* tested. Turn the fault"),
    "operator-foreign-webhook": ("inconclusive", "rejected by another webhook, saboteur.aiconform.example"),
}
