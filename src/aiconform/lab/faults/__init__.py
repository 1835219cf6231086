"""Lists every way in which the lab can be broken on purpose, and the scenarios that each fault must fail."""

from aiconform.lab.faults import accelerators, networking, observability, operators, scheduling, security
from aiconform.lab.faults.base import Fault

__all__ = ["FAULTS", "Fault"]
_AREAS = (accelerators, security, networking, scheduling, observability, operators)
FAULTS: dict[str, Fault] = {fault.name: fault for area in _AREAS for fault in area.FAULTS}
