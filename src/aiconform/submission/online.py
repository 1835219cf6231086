"""The two checks that need the network: whether a link can be fetched, and whether a vendor is a CNCF member."""

import http.client
import urllib.request
from pathlib import Path

import yaml

from aiconform import user_files, yaml_file
from aiconform.errors import UsageError
from aiconform.submission.links import is_url

LANDSCAPE = "https://raw.githubusercontent.com/cncf/landscape/master/landscape.yml"
FAILURES = (OSError, ValueError, http.client.HTTPException)


def _request(url: str, method: str = "GET") -> urllib.request.Request:
    return urllib.request.Request(url, headers={"User-Agent": "aiconform", "Accept": "*/*"}, method=method)


def why_unreachable(url: str) -> str | None:
    """Return why a URL cannot be fetched, or None if it can."""
    if not is_url(url):
        return "it is not an http or https URL"
    reason = ""
    for method in ("HEAD", "GET"):
        try:
            urllib.request.urlopen(_request(url, method), timeout=30).close()
            return None
        except FAILURES as error:
            reason = str(error)
    return reason


def members(source: str) -> set[str]:
    """Return the names of the CNCF's members. `source` is the URL or the path of landscape.yml."""
    try:
        with (
            urllib.request.urlopen(_request(source), timeout=60)
            if is_url(source)
            else Path(source).open("rb") as stream
        ):
            categories = yaml_file.load(user_files.read_stream(stream, source))["landscape"]
        listed = next(category for category in categories if category["name"] == "CNCF Members")["subcategories"]
        names = [str(item["name"]) for group in listed for item in group["items"] or []]
    except FAILURES as error:
        raise UsageError(f"cannot read the CNCF landscape at {source}: {error}") from error
    except (yaml.YAMLError, KeyError, TypeError, StopIteration, RecursionError) as error:
        raise UsageError(f"{source} is not the CNCF landscape: it lists no members") from error
    return {name.removesuffix(" (member)").removesuffix(" (supporter)").strip() for name in names}
