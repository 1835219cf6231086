"""Checks that one device's reported memory use follows an allocation."""

from collections.abc import Callable

from aiconform.checks.observability.device_load import Loader
from aiconform.checks.observability.exporters import Page
from aiconform.errors import Violation

ALLOCATED_MIB = 1024
TOLERANCE = 0.1  # wide enough for the driver's page tables, and for MB in place of MiB


class MemoryUse:
    """One device's memory use, while its pod allocates memory and then frees it.

    The amount is judged by the fall. A reading from before the allocation may be too old to compare with: it can lack
    the pod's CUDA context, or still have the memory of the device's previous user.
    """

    def __init__(self, loader: Loader) -> None:
        """Read the memory in use. Call this before the pod allocates."""
        self._loader = loader
        self._utilisation = loader.utilisation
        self._device = f"device {loader.identity} on {loader.utilisation.hardware.node}"
        self._peak: dict[str, float] = {}  # by endpoint key, the most that it has reported since the rise
        self._before: dict[str, float] = {}
        self._expect(f"a memory metric for {self._device}", self._note_before)

    def _note_before(self, key: str, used: float) -> str | None:
        self._before[key] = used
        return None

    def _expect(self, what: str, problem_with: Callable[[str, float], str | None]) -> None:
        """Wait until each exporter that may still pass has had a right value. At the deadline, one is enough."""
        reached: dict[str, str] = {}  # the line of evidence for each

        def problem(scrapes: list[Page]) -> str | None:
            self._loader.require_able()
            candidates = self._utilisation.candidates(scrapes)
            problems = []
            for each in candidates:
                key = each.page.endpoint.key
                readings = (reading for reading in each.page.readings if reading.is_device(self._loader.identity))
                used = next((reading.used_mib() for reading in readings), None)
                if key in reached or used is None:
                    continue
                if detail := problem_with(key, used):
                    reporter = "the exporter" if len(candidates) == 1 else each.source
                    problems.append(f"{reporter} reports {used:g} MiB, {detail}")
                else:
                    reached[key] = f"{self._device} has {used:g} MiB in use, according to {each.source}"
            if problems or reached:
                return ", and ".join(problems)
            return f"the exporter has no memory metric for {self._device}"

        exporters = self._loader.exporters
        with self._loader.unless_others_use_it():
            try:
                exporters.expect_pages(what, problem)
            except Violation as error:
                if not reached:
                    self._utilisation.excuse_if_unknown(error)
                    raise
        for evidence in reached.values():
            exporters.workspace.observe(evidence)
        self._utilisation.following = set(reached)

    def expect_rise(self) -> None:
        """Require that the memory in use changes, and is at least what the pod has allocated."""

        def problem(key: str, used: float) -> str | None:
            if used >= ALLOCATED_MIB * (1 - TOLERANCE) and used != self._before[key]:
                self._peak[key] = used
                return None
            return f"and reported {self._before[key]:g} MiB before the allocation"

        what = f"the reported memory use of {self._device} to rise by the {ALLOCATED_MIB} MiB that its pod allocated"
        self._expect(what, problem)

    def expect_fall(self) -> None:
        """Require that the memory in use falls by about what the pod has freed."""

        def problem(key: str, used: float) -> str | None:
            self._peak[key] = max(self._peak[key], used)
            if abs(self._peak[key] - used - ALLOCATED_MIB) <= ALLOCATED_MIB * TOLERANCE:
                return None
            return f"and its highest since the allocation is {self._peak[key]:g} MiB"

        what = f"the reported memory use of {self._device} to fall by the {ALLOCATED_MIB} MiB that its pod freed"
        self._expect(what, problem)
