"""The ways in which a command or a scenario can end early."""


class UsageError(Exception):
    """A bad command, config or connection: one message, exit status 2."""


class Remediable(Exception):
    """An error that can carry a `remedy`: the setting or action that fixes a known cause."""

    def __init__(self, *message: object, remedy: str = "") -> None:
        super().__init__(*message)
        self.remedy = remedy


class Violation(Remediable, AssertionError):
    """The platform was observed to break the requirement. Nothing else gives `failed`."""


class ObservedViolation(Violation):
    """A violation that was observed directly, so an API outage or a lost node cannot explain it."""


class Leak(ObservedViolation):
    """A pod reached what was not allocated to it. Nothing that admission did to the scenario's objects excuses that."""


class CapabilityAbsent(Violation):
    """The cluster lacks the capability: `failed` for a MUST, otherwise `not-offered`."""


class Inconclusive(Remediable):
    """The scenario could not be judged. The message says why, and what to do."""


class ClusterRefusal(Inconclusive):
    """A cluster component rejected a request from aiconform, and gave a reason.

    Code that looks for a known cause searches `cluster_message`. The exception's own text is only for people.
    """

    def __init__(self, *message: object, cluster_message: str = "", remedy: str = "") -> None:
        super().__init__(*message, remedy=remedy)
        self.cluster_message = cluster_message


class NoController(Inconclusive):
    """A product's API is served, but no controller acts on it. A product that does run decides the verdict instead."""

    def __init__(self, product: str, sign: str, *, remedy: str = "") -> None:
        super().__init__(f"the API of {product} is installed, but no controller is behind it: {sign}", remedy=remedy)


class Skip(Exception):
    """The scenario is about something that the cluster need not have."""


class SkipWithFinding(Skip):
    """aiconform cannot test this on this cluster. The scenario is skipped, and the report has a finding for it."""


def require(holds: object, otherwise: str, *, remedy: str = "") -> None:
    """Raise ObservedViolation with the message `otherwise`, unless `holds` is true."""
    if not holds:
        raise ObservedViolation(otherwise, remedy=remedy)


def remedy_of(error: BaseException) -> str:
    """Return an error's remedy, or else that of the error it was raised `from`."""
    seen: list[BaseException] = []
    cause: BaseException | None = error
    while cause is not None and cause not in seen:
        if isinstance(cause, Remediable) and cause.remedy:
            return cause.remedy
        seen.append(cause)
        cause = cause.__cause__
    return ""
