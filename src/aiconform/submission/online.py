"""The two checks that need a network."""

import http.client
import urllib.request
from pathlib import Path

import yaml

from aiconform.errors import UsageError
from aiconform.submission.links import is_url

LANDSCAPE = "https://raw.githubusercontent.com/cncf/landscape/master/landscape.yml"
FAILURES = (OSError, ValueError, http.client.HTTPException)


def _request(url: str, method: str = "GET") -> urllib.request.Request:
    return urllib.request.Request(url, headers={"User-Agent": "aiconform", "Accept": "*/*"}, method=method)


def why_unreachable(url: str) -> str | None:
    said = "it is not an http or https URL"
    for method in ("HEAD", "GET") if is_url(url) else ():
        try:
            urllib.request.urlopen(_request(url, method), timeout=30).close()
            return None
        except FAILURES as error:
            said = str(error)
    return said


def members(source: str) -> set[str]:
    """The names of the CNCF's members, from the landscape's URL or a copy of the file."""
    try:
        with (
            urllib.request.urlopen(_request(source), timeout=60)
            if is_url(source)
            else Path(source).open("rb") as stream
        ):
            categories = yaml.load(stream, yaml.CSafeLoader)["landscape"]
        listed = next(category for category in categories if category["name"] == "CNCF Members")["subcategories"]
        names = [str(item["name"]) for group in listed for item in group["items"] or []]
    except FAILURES as error:
        raise UsageError(f"cannot read the CNCF landscape at {source}: {error}") from error
    except (yaml.YAMLError, KeyError, TypeError, StopIteration) as error:
        raise UsageError(f"{source} is not the CNCF landscape: it lists no members") from error
    return {name.removesuffix(" (member)").removesuffix(" (supporter)").strip() for name in names}
