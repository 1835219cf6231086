"""The ways in which a command or a scenario can end early."""


class UsageError(Exception):
    """A bad command, config or connection: one message, exit status 2."""


class Violation(AssertionError):
    """The platform was observed to break the requirement. Nothing else gives `failed`."""


class Seen(Violation):
    """It was seen outright, so nothing that went wrong around the scenario excuses it."""


class Absent(Violation):
    """The capability is not there: `failed` for a MUST, otherwise `not-offered`."""


class Inconclusive(Exception):
    """The scenario could not be judged. The message says why, and what to do."""


class NoController(Inconclusive):
    """A product's API is served, and nothing acts on it. Such a product never outweighs one that runs."""

    def __init__(self, product: str, sign: str) -> None:
        super().__init__(f"the API of {product} is installed, but no controller is behind it: {sign}")


class NotNeeded(Exception):
    """The scenario is about something that the cluster need not have."""


class NotShown(NotNeeded):
    """The suite has no means to show this here. The scenario is skipped, and the report says so as a finding."""


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Seen(otherwise)
