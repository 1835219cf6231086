"""Gets a user's current credentials from the kubeconfig, a token file, a credential plugin or an OIDC provider."""

import base64
import contextlib
import copy
import json
import os
import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import certifi
from filelock import FileLock
from kubernetes import client, config
from pydantic import AwareDatetime, BaseModel, Field

from aiconform import user_files
from aiconform.errors import UsageError
from aiconform.kube.kubeconfig import Access, Plugin

PLUGIN_SECONDS = 120  # the timeout of a credential plugin
LOGIN_SECONDS = 600  # the same on a terminal, where a person may have to log in
LIKE_A_TOKEN = re.compile(r"(?=[\w.+/=~-]*\d)[\w.+/=~-]{20,}")


class Credential(BaseModel):
    """A token or a client certificate, with the keys of an ExecCredential's status."""

    token: str = ""
    certificate: str = Field(default="", alias="clientCertificateData")
    key: str = Field(default="", alias="clientKeyData")
    expires: AwareDatetime | None = Field(default=None, alias="expirationTimestamp")

    @property
    def is_fresh(self) -> bool:
        return not self.expires or datetime.now(UTC) < self.expires


def contents(inline: bytes | None, path: Path | None) -> str:
    """Return a kubeconfig value that is given either inline or as a file, or "" if it is not given."""
    try:
        if inline:
            return inline.decode("latin-1")
        return user_files.read(path).decode("latin-1") if path else ""
    except OSError as error:
        raise UsageError(f"cannot read {path}, which the kubeconfig names: {error.strerror}") from error


class Credentials:
    """The source of one kubeconfig user's credentials, which renews them when they expire."""

    def __init__(self, access: Access) -> None:
        self._access = access
        self._user = access.user
        self._context = access.context
        self._issued: Credential | None = None
        self._provider: Any = None

    def _failure(self, cause: str) -> UsageError:
        return UsageError(f"the credentials of context {self._context!r} failed: {cause}")

    @property
    def basic(self) -> str | None:
        """The encoded username and password for HTTP basic authentication, if the user has them."""
        user = self._user
        return base64.b64encode(f"{user.username}:{user.password}".encode()).decode() if user.username else None

    def current(self, refused: Credential | None = None) -> Credential:
        """Return the credential to send now.

        Files are read every time, since they are rotated. A plugin is run again when its credential has expired, or
        is `refused`: the one that the server has just rejected.
        """
        user = self._user
        token = user.token or ""
        if user.token_file and (user.token_file.exists() or not token):
            token = contents(None, user.token_file).strip()
        if user.auth_provider and not token:
            token = self._from_provider()
        certificate = contents(user.client_certificate_data, user.client_certificate)
        if token or certificate or user.username:
            key = contents(user.client_key_data, user.client_key)
            return Credential(token=token, clientCertificateData=certificate, clientKeyData=key)
        if not user.plugin:
            raise self._failure("its kubeconfig user has no token, client certificate or credential plugin")
        if not self._issued or not self._issued.is_fresh or self._issued == refused:
            self._issued = self._from_cache_or_plugin(user.plugin, refused)
        return self._issued

    def _from_cache_or_plugin(self, plugin: Plugin, rejected: Credential | None) -> Credential:
        """Return the credential that a run's processes share, running the plugin only if there is no valid one.

        Workers have no terminal, and the user should have to log in only once.
        """
        if not self._access.scratch:
            return self._run_plugin(plugin)
        path = self._access.scratch / "credential"
        with FileLock(path.with_suffix(".lock")):
            with contextlib.suppress(OSError, ValueError):
                cached = Credential.model_validate_json(path.read_bytes())
                if cached.is_fresh and cached != rejected:
                    return cached
            issued = self._run_plugin(plugin)
            path.touch(0o600)
            path.write_text(issued.model_dump_json(by_alias=True))
            return issued

    def _cluster_info(self) -> dict[str, Any]:
        """Return an ExecCredential's spec.cluster, for a plugin that sets provideClusterInfo."""
        server = self._access.server
        authority = contents(server.certificate_authority_data, server.certificate_authority).encode("latin-1")
        configs = (
            e.get("extension") for e in server.extensions if e.get("name") == "client.authentication.k8s.io/exec"
        )
        info = server.model_dump(by_alias=True, include={"server", "tls_server_name", "proxy_url"})
        info |= {"insecure-skip-tls-verify": server.insecure_skip_tls_verify, "config": next(configs, None)}
        info["certificate-authority-data"] = base64.b64encode(authority).decode()
        return {key: value for key, value in info.items() if value}

    def _run_plugin(self, plugin: Plugin) -> Credential:
        """Run an exec credential plugin, and return the credential that it prints."""
        name = plugin.command
        has_terminal = os.isatty(0) and os.isatty(2)
        if plugin.interactive_mode == "Always" and not has_terminal:
            raise self._failure(f"the plugin {name} needs a terminal (interactiveMode: Always)")
        interactive = has_terminal and plugin.interactive_mode != "Never"
        spec: dict[str, Any] = {"interactive": interactive}
        if plugin.provide_cluster_info:
            spec["cluster"] = self._cluster_info()
        info = json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}, default=str)
        try:
            done = subprocess.run(
                [shutil.which(name) or name, *plugin.args],  # on Windows, only this finds a .cmd or .bat file
                env=os.environ
                | {variable.name: variable.value for variable in plugin.env}
                | {"KUBERNETES_EXEC_INFO": info},
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=sys.stderr if has_terminal else subprocess.PIPE,  # it may show a link to log in at
                text=True,
                errors="replace",
                timeout=LOGIN_SECONDS if has_terminal else PLUGIN_SECONDS,
                check=False,
            )
        except OSError as error:
            hint = " ".join(plugin.install_hint.split())
            raise self._failure(f"cannot run the plugin {name}: {error.strerror}. {hint}".strip()) from None
        except subprocess.TimeoutExpired as error:  # its text has the arguments, which may be secret
            raise self._failure(f"the plugin {name} timed out after {error.timeout:.0f} s") from None
        if done.returncode:
            raise self._failure(
                f"the plugin {name} exited with status {done.returncode}{_redacted_stderr(plugin, done)}"
            )
        try:
            reply = json.loads(done.stdout)
            issued = Credential.model_validate({key: value for key, value in reply["status"].items() if value})
            if reply["apiVersion"] == plugin.api_version and (issued.token or (issued.certificate and issued.key)):
                return issued
        except (ValueError, KeyError, TypeError, AttributeError):  # their text may quote a token
            pass
        raise self._failure(
            f"the plugin {name} printed no ExecCredential of {plugin.api_version} "
            "with a token, or with a client certificate and key"
        )

    def _from_provider(self) -> str:
        """Return the token of an OIDC auth-provider, which the client library renews.

        Without a CA bundle the library would not verify the issuer, so certifi's is the default.
        """
        try:
            if not self._provider:
                provider = copy.deepcopy(self._user.auth_provider or {})
                provider.setdefault("config", {}).setdefault("idp-certificate-authority", certifi.where())
                self._provider = {
                    "current-context": "c",
                    "contexts": [{"name": "c", "context": {"cluster": "c", "user": "c"}}],
                    "clusters": [{"name": "c", "cluster": {"server": self._access.server.server}}],
                    "users": [{"name": "c", "user": {"auth-provider": provider}}],
                }
            settings = client.Configuration()
            config.kube_config.KubeConfigLoader(self._provider).load_and_set(settings)  # it renews in place
            return str(settings.api_key["BearerToken"]).removeprefix("Bearer ")
        except Exception as error:  # its text can hold a credential
            raise self._failure(f"its auth-provider returned no token ({type(error).__name__}); log in again") from None


def _redacted_stderr(plugin: Plugin, done: "subprocess.CompletedProcess[str]") -> str:
    """Return the end of a plugin's stderr with anything secret hidden, since it can end up in a report."""
    text = " ".join((done.stderr or "").strip().splitlines()[-3:])
    secrets = {variable.value for variable in plugin.env}
    secrets.update(argument.split("=")[-1] for argument in plugin.args)
    secrets.update(re.findall(r'[^\s"]+', done.stdout))
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= 6:
            text = text.replace(secret, "[hidden]")
    return f": {LIKE_A_TOKEN.sub('[hidden]', text)[:400]}" if text else ""
