"""Signs queries to Amazon Managed Service for Prometheus with SigV4, using botocore from the `aws` extra."""

import contextlib
import functools
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlsplit

from aiconform import config
from aiconform.errors import Inconclusive

NAME = "Amazon Managed Service for Prometheus"
DENIED = "Check that the AWS credentials have not expired, and that they allow aps:QueryMetrics on the workspace"
_DOMAIN = r"(?:vpce\.)?amazonaws\.com(?:\.cn)?|api\.aws"
_HOST = rf"(?:vpce-[a-z0-9-]+\.)?aps-workspaces(?:-fips)?\.(?P<region>[a-z]+(?:-[a-z]+)+-\d+)\.(?:{_DOMAIN})"
_WORKSPACE = re.compile(rf"https://{_HOST}(?::443)?/workspaces/[\w-]+(?=/|$)", re.ASCII)
# The text of other errors can quote what a credential process printed.
_SAFE_TO_QUOTE = ("ProfileNotFound", "PartialCredentialsError", "UnauthorizedSSOTokenError", "SSOTokenLoadError")


def workspace_url(url: str) -> str:
    """Return the query URL of the workspace that a URL is in, or "" if it is not one of Amazon's."""
    found = _WORKSPACE.match(url)
    return found[0] if found else ""


def region(url: str, settings: config.Monitoring) -> str:
    """Return the region for which a request to this URL is signed, or "" if it is not signed."""
    if settings.aws_region:
        return settings.aws_region
    found = _WORKSPACE.match(url)
    return found["region"] if found else ""


@contextlib.contextmanager
def _explaining_errors() -> Iterator[None]:
    try:
        yield
    except Inconclusive:
        raise
    except ImportError:
        raise Inconclusive(
            f"queries to {NAME} are signed with botocore, which is not installed. Install aiconform with its aws "
            "extra (in a clone: pip install '.[aws]'), or build its image with --build-arg 'EXTRAS=[aws]'"
        ) from None
    except Exception as error:  # botocore also lets the errors of files, processes and parsers through
        kind = type(error).__name__
        cause = str(error) if kind in _SAFE_TO_QUOTE else kind
        raise Inconclusive(
            f"the AWS credentials for {NAME} could not be loaded ({cause}). "
            "Check them with: aws sts get-caller-identity"
        ) from None


@functools.cache
def _credential_source() -> Any:
    """Return botocore's credentials object, which renews them when they are about to expire."""
    import botocore.session

    source = botocore.session.Session().get_credentials()
    if source is None:
        raise Inconclusive(
            f"no AWS credentials were found to sign queries to {NAME}. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and "
            "AWS_SECRET_ACCESS_KEY. For a run in the cluster, give the ServiceAccount aiconform an IAM role"
        )
    return source


def signed_headers(url: str, signing_region: str) -> dict[str, str]:
    """Return the headers that authorise one GET. They are credentials, so they must never be recorded."""
    with _explaining_errors():
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        request = AWSRequest("GET", url, headers={"Host": urlsplit(url).netloc.lower().removesuffix(":443")})
        SigV4Auth(_credential_source().get_frozen_credentials(), "aps", signing_region).add_auth(request)
        return dict(request.headers.items())
