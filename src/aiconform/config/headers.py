"""The request headers that the config adds to a completion request. A value may be a credential, so no error has it."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Annotated

from pydantic import AfterValidator, ValidationError, ValidatorFunctionWrapHandler, WrapValidator

from aiconform.config.monitoring import HeaderName

PREFILL = "$prefill"  # as a whole value, it stands for the IP address and port of a prefill pod
LONGEST_VALUE = 8192  # where most servers refuse a header
# These describe the body, the reply's encoding or the connection, which are the probe's to choose.
RESERVED = {
    *("content-type", "content-length", "content-encoding", "transfer-encoding", "accept-encoding"),
    *("connection", "keep-alive", "expect", "upgrade", "te", "trailer"),
}


def _checked_value(value: str) -> str:
    if len(value) > LONGEST_VALUE:
        raise ValueError(f"a header's value may have at most {LONGEST_VALUE} characters")
    if not re.fullmatch(r"[ -~]*", value):
        raise ValueError("a header's value must be one line of printable ASCII, with no line break at its end")
    if PREFILL in value and value != PREFILL:
        raise ValueError(f"{PREFILL} must be the whole value. It already has the port, from prefill.port")
    return value


def _checked_names(given: object, validate: ValidatorFunctionWrapHandler) -> dict[str, str]:
    try:
        headers: dict[str, str] = validate(given)
    except ValidationError as invalid:
        # pydantic would quote the name, and in {Authorization:Bearer x} the credential is part of it.
        if any("[key]" in error["loc"] for error in invalid.errors()):
            raise ValueError(
                "a header's name may have only letters, digits, '-' and '_'. Write each header as `name: value`"
            ) from None
        raise
    for name, count in Counter(map(str.lower, headers)).items():
        if name in RESERVED:
            raise ValueError(f"aiconform decides the header {name} itself; remove it")
        if count > 1:
            raise ValueError(f"the header {name} is given twice; upper and lower case are the same in its name")
    return headers


RequestHeaders = Annotated[
    dict[HeaderName, Annotated[str, AfterValidator(_checked_value)]], WrapValidator(_checked_names)
]


def literal(headers: Mapping[str, str]) -> dict[str, str]:
    """Return the headers that are sent as they were written. Each is treated as a credential."""
    return {name: value for name, value in headers.items() if value != PREFILL}
