"""Sends a request to the vendor's deployment of separate prefill and decode instances, and scales it."""

import contextlib
from collections.abc import Callable, Iterator

from aiconform.checks.networking.completion_request import KEY, SIDECAR_HEADER, CompletionRequest
from aiconform.config.capabilities import Phase
from aiconform.errors import CapabilityAbsent, Inconclusive, Violation, require
from aiconform.framework.workspace import Workspace
from aiconform.kube import discovery
from aiconform.kube.objects import Json, flow_yaml, is_true, label_selector, name_of
from aiconform.kube.wait import NotYet, quiet_window
from aiconform.probes.pods import Probes

PHASES = ("prefill", "decode")
TOKENS = 32  # the length of the completion to ask for


def _sum_by_counter(increases: list[dict[str, float]]) -> dict[str, float]:
    """Add up the counter increases of several pods. A counter that none of them has is left out."""
    return {counter: sum(pod.get(counter, 0) for pod in increases) for increase in increases for counter in increase}


class PrefillDecode:
    """The user-provided deployment in which prefill pods process a prompt and decode pods generate the answer."""

    def __init__(self, workspace: Workspace) -> None:
        settings = workspace.config.disaggregated_inference
        if not settings:
            raise CapabilityAbsent(
                "the config names no deployment with separate prefill and decode instances. "
                f"If the platform has one, describe it under {KEY}"
            )
        self.workspace = workspace
        self.settings = settings
        self.phases: dict[str, Phase] = {"prefill": settings.prefill, "decode": settings.decode}
        workspace.journal.record_product(settings.name, settings.stand_in)

    def pods(self, phase: str) -> dict[str, Json]:
        """Return the phase's pods that are Ready and not terminating, by name."""
        selector = label_selector(self.phases[phase].pod_labels)
        found = self.workspace.cluster.list(
            f"/api/v1/namespaces/{self.settings.namespace}/pods", labelSelector=selector
        )
        return {
            name_of(pod): pod
            for pod in found
            if is_true(pod["status"], "Ready") and "deletionTimestamp" not in pod["metadata"]
        }

    def instances(self) -> dict[str, dict[str, Json]]:
        """Return the Ready pods by phase and name. Raise if a phase has none, or if a pod belongs to both."""
        found = {phase: self.pods(phase) for phase in PHASES}
        for phase, pods in found.items():
            if not pods:
                raise Inconclusive(
                    f"no Ready pod in namespace {self.settings.namespace} has the labels that the config gives in "
                    f"{KEY}.{phase}.podLabels. Check those labels, and that the {phase} pods are running"
                )
            self.workspace.observe(f"the {phase} pods are {', '.join(pods)}")
        both = found["prefill"].keys() & found["decode"].keys()
        require(
            not both,
            "prefill and decode must run in separate pods, but these pods have the labels of both: "
            f"{', '.join(sorted(both))}",
        )
        return found

    def request(self, probes: Probes) -> tuple[Json, dict[str, dict[str, float]]]:
        """Send a completion request. Return the token usage in its reply, and each phase's counter increases."""
        instances = self.instances()
        result = CompletionRequest(probes, self.settings, instances).send(TOKENS)
        if result.get("busy"):
            raise Inconclusive(
                "the token counters of the prefill and decode pods keep changing while aiconform sends nothing, so "
                "a single request cannot be measured. Run again when the deployment has no other traffic"
            )
        self.workspace.observe(
            f"one request reported the token usage {flow_yaml(result['usage'])}, "
            f"and the pods' token counters increased by {flow_yaml(result['rises'])}"
        )
        if restarted := [name for name, rises in result["rises"].items() if any(rise < 0 for rise in rises.values())]:
            raise Inconclusive(
                f"a token counter of pod {restarted[0]} fell during the request, as it does when the pod restarts. "
                "Run again when the deployment is stable"
            )
        totals = {phase: _sum_by_counter([result["rises"][name] for name in pods]) for phase, pods in instances.items()}
        for phase, counter in (("prefill", "prompt"), ("prefill", "generated"), ("decode", "generated")):
            if counter not in totals[phase]:
                raise Inconclusive(
                    f"the metrics of the {phase} pods have no known counter of {counter} tokens. "
                    f"Set {KEY}.{counter}Tokens to the metric's name"
                )
        if result.get("wrong_address") and not totals["prefill"]["prompt"]:
            raise Inconclusive(
                f"the request did not reach prefill, but nothing listens at the address that {KEY}.headers gives in "
                f"{SIDECAR_HEADER}. Correct it, or write $prefill for the address of a prefill pod"
            )
        return result["usage"], totals

    def _scale_path(self, phase: str) -> str:
        """Return the API path of the scale subresource of the phase's workload."""
        workload = self.phases[phase].workload
        resource = None
        if workload:
            resource = discovery.resources(self.workspace.cluster, workload.api_version).get(workload.kind)
        if not workload or not resource:
            raise Inconclusive(
                f"the {phase} workload cannot be scaled: {KEY}.{phase}.workload must name an apiVersion and kind "
                "that the cluster serves"
            )
        namespace = self.settings.namespace
        return f"/apis/{workload.api_version}/namespaces/{namespace}/{resource['name']}/{workload.name}/scale"

    def replicas(self, phase: str) -> int:
        """Return the desired replica count of the phase's workload."""
        return int(self.workspace.cluster.get(self._scale_path(phase))["spec"].get("replicas", 0))

    @contextlib.contextmanager
    def grown(self, phase: str) -> Iterator[None]:
        """Add a replica to the phase for the length of the block. It is removed even if the scenario is interrupted."""
        workspace = self.workspace
        path = self._scale_path(phase)
        replicas = self.replicas(phase)
        ready_before = len(self.pods(phase))

        def wait_for_pods(what: str, is_reached: Callable[[int], bool]) -> None:
            def check() -> None:
                ready = len(self.pods(phase))
                if not is_reached(ready):
                    raise NotYet(
                        f"it has {ready} Ready pod(s). Check that the cluster has capacity for another, "
                        "and that nothing else sets the replica count"
                    )

            workspace.wait(f"the {phase} workload to {what}", check, workspace.timeouts.scale_up)

        workspace.journal.announce(
            f"Scaling the {phase} workload from {replicas} to {replicas + 1} replicas, and back."
        )
        undo = {"spec": {"replicas": replicas}}
        with workspace.journal.undo_if_interrupted(path, undo):
            try:
                workspace.cluster.patch(path, {"spec": {"replicas": replicas + 1}})
                wait_for_pods(f"scale up from {ready_before} Ready pod(s)", lambda ready: ready > ready_before)
                workspace.observe(f"{phase} scaled up from {ready_before} to {len(self.pods(phase))} Ready pods")
                yield
                if self.replicas(phase) != replicas + 1 or len(self.pods(phase)) <= ready_before:
                    raise Inconclusive(
                        f"the {phase} workload did not keep its new replica: it was scaled to {replicas + 1}, and now "
                        f"has {self.replicas(phase)} replicas and {len(self.pods(phase))} Ready pod(s). "
                        "Check that the new pod does not crash, and that nothing else sets the replica count"
                    )
            finally:
                workspace.cluster.patch(path, undo)
        wait_for_pods(f"scale back down to {ready_before} Ready pod(s)", lambda ready: ready <= ready_before)

    def require_unchanged(self, phase: str, replicas: int, pods: set[str]) -> None:
        """Require that the phase keeps this replica count and these pods for `timeouts.quiet` seconds."""
        timeouts = self.workspace.timeouts
        is_over = quiet_window(self.workspace.cluster, timeouts.quiet)
        other = "decode" if phase == "prefill" else "prefill"
        problem = "prefill and decode do not scale independently"

        def check_unchanged() -> None:
            was_over = is_over()  # read first, so that the last look at the workload comes after the window
            current = self.replicas(phase)
            require(
                current == replicas,
                f"{problem}: {phase} went from {replicas} to {current} replicas when only {other} was scaled",
            )
            if set(self.pods(phase)) != pods:
                raise Violation(f"{problem}: the Ready {phase} pods changed when only {other} was scaled")
            if not was_over:
                raise NotYet("it is unchanged so far")

        what = f"the {phase} workload to stay unchanged for {timeouts.quiet:g} s"
        self.workspace.wait(what, check_unchanged, timeouts.quiet + timeouts.api)
