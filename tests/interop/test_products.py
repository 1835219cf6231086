import re

import pytest

from tests.interop.checks import CHECKS
from tests.interop.verify import verify

# Real controllers are slower than the stand-ins, and Ray much slower.
PATIENT = {"podStart": 180, "gang": 45, "reconcile": 60, "discovery": 90, "metric": 60, "release": 60, "grace": 12}


@pytest.mark.parametrize("check", CHECKS, ids=lambda c: re.sub(r"\W+", "-", f"{c.product} {c.requirement} {c.state}"))
def test_verdict(lab, present, check):
    if check.product not in present:
        pytest.skip(f"{check.product} is absent")
    verify(lab, check, {"timeouts": PATIENT}, bare=True)
