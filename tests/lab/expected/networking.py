"""The verdict and the reason for each fault in gateways, network devices and inference routing.

A count of sampled requests varies from run to run. Match it only closely enough to tell one fault from another.
"""

EXPECTED = {
    "gateway-zero-weight-served": ("failed", r"next has weight 0, but answered \d+ of"),
    "gateway-header-ignored": (
        "failed",
        "not match must reach model server stable|matches must reach model server canary",
    ),
    "gateway-weights-skewed": ("failed", r"answered 1[456]\d\d of 2500 requests; with 70% of the weight, it should"),
    "gateway-header-any-value": (
        "failed",
        "does not match must reach model server stable, but other servers replied: 100 from canary",
    ),
    "gateway-updates-ignored": ("failed", r"stable has weight 0, but answered (19|20)\d\d of 2500"),
    "gateway-header-never-matches": (
        "failed",
        "HTTPRoute matches must reach model server canary, but other servers replied: 100 from stable",
    ),
    "gateway-header-suffix": (
        "failed",
        "with OpenAI-Project: xproj_.* must reach model server stable, .* 50 from canary",
    ),
    "gateway-header-any-case": (
        "passed",
        "with OpenAI-Project: PROJ_.* must reach model server stable, .* from canary",
    ),
    "gateway-steady-errors": ("failed", r"more than 1% of the requests .* reached no model server: .*1\.\d\d%.*502"),
    "gateway-buffers-replies": ("passed", "buffers streamed replies: .* had sent 1 token.s., and the client had 0"),
    "gateway-limits-bodies": ("passed", "6 of 6 requests with a large prompt got no whole answer .* from HTTP 413"),
    "gateway-weights-ignored": ("failed", r"answered 1[123]\d\d of 2500 requests; with 70% of the weight, it should"),
    "gateway-route-rejected": ("failed", "rejected a valid HTTPRoute: Accepted=False .NoMatchingParent"),
    "gateway-stale-route": ("failed", "requests do not reach its backends: .* a server that this run did not start"),
    "gateway-stale-status": ("passed", "its status has no condition Accepted=True for generation 2"),
    "gateway-controller-down": ("failed", "controller traefik.io/gateway-controller did not reconcile the Gateway"),
    "gateway-crds-only": ("inconclusive", "no controller has accepted a GatewayClass"),
    "gateway-api-unavailable": ("inconclusive", r"GET /apis/gateway.networking.k8s.io/v1 failed.*HTTP 503"),
    "nic-wrong-attributes": ("failed", "has the MAC address .*:03 in its ResourceSlice, but the pod .* got .*:01"),
    "nic-not-attached": ("failed", "has only the default interfaces"),
    "nic-cable-cut": ("failed", "cannot reach each other over their second interfaces"),
    "inference-model-ignored": ("failed", "for model large reached another model's servers"),
    "inference-round-robin": ("failed", r"the only idle server .first. answered \d+ of 300"),
    "inference-load-stale": ("failed", "does not follow the load that its servers report"),
    "inference-queue-ignored": ("passed", r"the lower queue length .second. answered (29|30)\d of 600"),
    "inference-cache-ignored": ("passed", r"the lower KV cache usage .second. answered (29|30)\d of 600"),
    "inference-prefix-ignored": ("passed", r"does not follow the prefix cache: of 150 conversations that began on"),
    "disaggregation-skips-prefill": ("failed", "did not pass through prefill: the prefill pods counted 0 of"),
    "disaggregation-recomputes": ("failed", "the decode pods received no prompt tokens from prefill"),
    "disaggregation-mirrors": ("failed", "prefill does the work of decode"),
    "disaggregation-scales-together": ("failed", "decode went from 1 to 2 replicas"),
}
