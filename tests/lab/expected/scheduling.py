"""The verdict and the reason for each fault in gang scheduling and autoscaling."""

EXPECTED = {
    "gang-logic-off": ("failed", "1 of 2 workers were scheduled .* for only one|a gang stays scheduled in part"),
    "gang-stalls": ("failed", "a gang that has enough capacity does not start: .* 0 of 2 workers scheduled"),
    "gang-never-retries": ("failed", "a gang that has enough capacity does not start"),
    "gang-trusts-quota": ("failed", "1 of 2 workers were scheduled .* for only one"),
    "gang-starts-with-two": ("failed", "[12] of 3 workers were scheduled .* for only 2"),
    "gang-needs-one-node": ("failed", "a gang that has enough capacity does not start: .* 0 of 2 workers scheduled"),
    "gang-checks-one-node": ("failed", "1 of 2 workers were scheduled .* and still has its accelerator"),
    "autoscaler-never-grows": (
        "failed",
        "the node pool .*=on-demand did not grow for a pending pod: .* new nodes: none",
    ),
    "autoscaler-never-shrinks": ("failed", r"the node pool did not shrink .* pool has 1 node\(s\), and had 0"),
    "autoscaler-grows-every-group": ("failed", "another accelerator pool added .* nothing to run: node-4"),
    "new-node-device-dead": ("failed", r"an allocated accelerator cannot be opened: .* on the new node .*\(dead"),
    "autoscaler-out-of-stock": ("inconclusive", "the autoscaler cannot add a node: .*out of stock"),
    "hpa-controller-off": ("failed", "to read the metric.* read nothing .* no controller has acted on it"),
    "adapter-frozen": ("failed", r"scaled to 2 replica.* at a queue depth of 47; the \w+ read \[1\]"),
    "adapter-never-falls": ("failed", r"scaled to 1 replica.* 2 replica\(s\) at a queue depth of 1"),
    "adapter-adds-half": ("failed", r"reading is not the value that the pods report: .* of 7; .* read \[10.5\]"),
    "adapter-inflates": ("failed", "was scaled while its metric was below the target"),
}
