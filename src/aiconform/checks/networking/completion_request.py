"""Has a probe send a completion request to the prefill and decode deployment, and explains why it got no answer."""

from aiconform.config import headers
from aiconform.config.capabilities import DisaggregatedInference
from aiconform.errors import Inconclusive, Violation
from aiconform.framework.network_policies import Connection, Peer, explained
from aiconform.kube.objects import Json, host_port, name_of
from aiconform.probes.pods import Probes
from aiconform.submission import privacy
from aiconform.suite import manifest

KEY = "disaggregatedInference"  # the section of the config
# If nothing answers at the address in this header, llm-d's routing sidecar silently leaves prefill out.
SIDECAR_HEADER = "x-prefiller-host-port"


class CompletionRequest:
    """One completion request, with the config's headers, and the scrapes before and after it."""

    def __init__(self, probes: Probes, settings: DisaggregatedInference, instances: dict[str, dict[str, Json]]) -> None:
        self._probes = probes
        self._workspace = probes.workspace
        self._settings = settings
        self._phases = {"prefill": settings.prefill, "decode": settings.decode}
        self._prefill_pod = min(instances["prefill"])
        self._addresses = {
            name: host_port(pod["status"]["podIP"], self._phases[phase].port)
            for phase, pods in instances.items()
            for name, pod in pods.items()
        }
        self._literal_headers = headers.literal(settings.headers)
        self._url = f"{settings.url.rstrip('/').removesuffix('/v1')}/v1/completions"

    def _address_headers(self) -> dict[str, str]:
        """Return the headers that have the address of a prefill pod."""
        names = [name for name, value in self._settings.headers.items() if value == headers.PREFILL]
        if names:
            self._workspace.observe(
                f"aiconform chose the prefill pod {self._prefill_pod}, and gave its address in the request header "
                f"{', '.join(names)}. How the platform would choose one was not tested"
            )
        return dict.fromkeys(names, self._addresses[self._prefill_pod])

    def _secret_variables(self) -> dict[str, Json]:
        """Put the literal headers in a Secret. Return, by header, the environment variable that has its value."""
        if not self._literal_headers:
            return {}
        secret = name_of(self._workspace.create(manifest("request-headers", headers=self._literal_headers)))
        return {
            name: {"name": f"HEADER_{number}", "valueFrom": {"secretKeyRef": {"name": secret, "key": name}}}
            for number, name in enumerate(self._literal_headers)
        }

    def _start_client(self, tokens: int) -> Json:
        settings = self._settings
        timeouts = self._workspace.timeouts
        variables = self._secret_variables()
        args = {
            "url": self._url,
            "model": settings.model,
            "tokens": tokens,
            "headers": self._address_headers(),
            "header_variables": {name: variable["name"] for name, variable in variables.items()},
            "address_header": SIDECAR_HEADER,
            "pages": {name: f"http://{address}/metrics" for name, address in self._addresses.items()},
            "counters": {
                "prompt": settings.prompt_tokens,
                "generated": settings.generated_tokens,
                "transferred": settings.transferred_tokens,
            },
            "quiet": timeouts.quiet,
            "seconds": timeouts.grace,
            "retry_seconds": timeouts.traffic,
        }
        container = self._probes.container("probe", "phases", args, env=list(variables.values()) or None)
        return self._probes.start("client", [container])

    def _connections(self, client: Json) -> list[Connection]:
        """Return the client's connections: to the router, of which only the URL is known, and to each phase."""
        source = Peer.of(client)
        scrapes = [
            Connection(source, Peer(f"the {name} pods", self._settings.namespace, phase.pod_labels), phase.port)
            for name, phase in self._phases.items()
        ]
        return [Connection(source, Peer(self._settings.url), None, uses_dns=True), *scrapes]

    def _server_error(self, error: str) -> Exception:
        """Return the verdict on HTTP 5xx, which a router may also give when a header sends it to a wrong address."""
        # A wrong credential gives 401 or 403, and the probe has already scraped the address of $prefill.
        if suspects := [name for name in self._literal_headers if not privacy.SECRET_NAME.search(name)]:
            return Inconclusive(
                f"a completion request failed: {error}. The cause may be the deployment, or the value of "
                f"{', '.join(suspects)} under {KEY}.headers. For a prefill pod's address, write {headers.PREFILL}"
            )
        return Violation(f"the prefill and decode pods are Ready, but a completion request failed: {error}")

    def send(self, tokens: int) -> Json:
        """Ask for this many tokens. Return the probe's result, or raise if it got no completion or no metrics."""
        timeouts = self._workspace.timeouts
        client = self._start_client(tokens)
        seconds = 2 * (timeouts.traffic + timeouts.quiet) + 3 * timeouts.grace
        what = f"pod {name_of(client)} to get a completion from {self._settings.url} and scrape the token counters"
        result = self._probes.wait_for_result(client, what=what, extra_seconds=seconds)
        if not (error := result.get("error")):
            return result
        if result["status"] >= 500 and result["url"] == self._url:
            raise self._server_error(error)
        problem = Inconclusive(
            f"could not get a completion or metrics from the prefill and decode deployment: {error}. "
            f"Check the URL, model, headers and ports under {KEY}"
        )
        if result["status"]:  # something answered
            raise problem
        raise explained(self._workspace, problem, *self._connections(client))
