"""The verdict and the reason that each fault must give."""

from tests.lab.expected import accelerators, networking, observability, operators, scheduling, security

AREAS = (accelerators, security, networking, scheduling, observability, operators)
EXPECTED = {name: expected for area in AREAS for name, expected in area.EXPECTED.items()}
