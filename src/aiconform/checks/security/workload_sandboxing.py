"""workload_sandboxing: a pod can run in a sandbox with a kernel of its own."""

from aiconform.checks.preflight import Preflight, Readiness
from aiconform.checks.requirement import Requirement
from aiconform.checks.security import sandboxes
from aiconform.errors import Inconclusive
from aiconform.kube.permissions import LIST, cluster_wide


def _preflight(preflight: Preflight, result: Readiness) -> None:
    """Report the RuntimeClasses that look like sandboxes. Raise Inconclusive if there are none."""
    candidates = sandboxes.candidates(preflight.workspace)
    named = [runtime for runtime in candidates if sandboxes.claims_to_be_sandbox(preflight.workspace, runtime)]
    result.found += map(sandboxes.title, named)
    if not named:
        raise Inconclusive(
            "no RuntimeClass has the name or handler of a known sandbox. Install gVisor or Kata, or set "
            "sandbox.runtimeClass in the config. A run also tries the default runtime and the other RuntimeClasses"
        )


REQUIREMENT = Requirement(
    id="workload_sandboxing",
    preflight=_preflight,
    permissions=cluster_wide("node.k8s.io", "runtimeclasses", LIST),
)
