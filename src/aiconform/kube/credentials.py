"""A user's credentials as they are now: from the kubeconfig, a token file, a credential plugin or an OIDC provider."""

import base64
import contextlib
import copy
import json
import os
import re
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import certifi
from filelock import FileLock
from kubernetes import client, config
from pydantic import AwareDatetime, BaseModel, Field

from aiconform.errors import UsageError
from aiconform.kube.kubeconfig import Access, Plugin

PLUGIN_SECONDS, LOGIN_SECONDS = 120, 600
LIKE_A_TOKEN = re.compile(r"(?=[\w.+/=~-]*\d)[\w.+/=~-]{20,}")


class Credential(BaseModel):
    """Has the keys of an ExecCredential's status."""

    token: str = ""
    certificate: str = Field(default="", alias="clientCertificateData")
    key: str = Field(default="", alias="clientKeyData")
    expires: AwareDatetime | None = Field(default=None, alias="expirationTimestamp")

    @property
    def is_fresh(self) -> bool:
        return not self.expires or datetime.now(UTC) < self.expires


def contents(inline: bytes | None, path: Path | None) -> str:
    try:
        return (inline or (path.read_bytes() if path else b"")).decode("latin-1")
    except OSError as error:
        raise UsageError(f"cannot read {path}, which the kubeconfig names: {error.strerror}") from error


class Credentials:
    def __init__(self, access: Access) -> None:
        self._access, self._user, self._context = access, access.user, access.context
        self._issued: Credential | None = None
        self._provider: Any = None

    def _failure(self, cause: str) -> UsageError:
        return UsageError(f"the credentials of context {self._context!r} failed: {cause}")

    @property
    def basic(self) -> str | None:
        user = self._user
        return base64.b64encode(f"{user.username}:{user.password}".encode()).decode() if user.username else None

    def current(self, refused: Credential | None = None) -> Credential:
        """Files are read every time, since they are rotated. A plugin is asked again once `refused` is its answer."""
        user, token = self._user, self._user.token or ""
        if user.token_file and (user.token_file.exists() or not token):
            token = contents(None, user.token_file).strip()
        if user.auth_provider and not token:
            token = self._from_provider()
        certificate = contents(user.client_certificate_data, user.client_certificate)
        if token or certificate or user.username:
            key = contents(user.client_key_data, user.client_key)
            return Credential(token=token, clientCertificateData=certificate, clientKeyData=key)
        if not user.plugin:
            raise self._failure("its user has no token, certificate or credential plugin")
        if not self._issued or not self._issued.is_fresh or self._issued == refused:
            self._issued = self._shared(user.plugin, refused)
        return self._issued

    def _shared(self, plugin: Plugin, refused: Credential | None) -> Credential:
        """The workers of a run have no terminal, and a login should be asked for once."""
        if not self._access.scratch:
            return self._ask(plugin)
        path = self._access.scratch / "credential"
        with FileLock(path.with_suffix(".lock")):
            with contextlib.suppress(OSError, ValueError):
                if (kept := Credential.model_validate_json(path.read_bytes())).is_fresh and kept != refused:
                    return kept
            issued = self._ask(plugin)
            path.touch(0o600)
            path.write_text(issued.model_dump_json(by_alias=True))
            return issued

    def _cluster_info(self) -> dict[str, Any]:
        server = self._access.server
        authority = contents(server.certificate_authority_data, server.certificate_authority).encode("latin-1")
        own = (e.get("extension") for e in server.extensions if e.get("name") == "client.authentication.k8s.io/exec")
        told = server.model_dump(by_alias=True, include={"server", "tls_server_name", "proxy_url"})
        told |= {"insecure-skip-tls-verify": server.insecure_skip_tls_verify, "config": next(own, None)}
        told["certificate-authority-data"] = base64.b64encode(authority).decode()
        return {key: value for key, value in told.items() if value}

    def _ask(self, plugin: Plugin) -> Credential:
        name, has_terminal = plugin.command, os.isatty(0) and os.isatty(2)
        if plugin.interactive_mode == "Always" and not has_terminal:
            raise self._failure(f"the plugin {name} needs a terminal (interactiveMode: Always)")
        interactive = has_terminal and plugin.interactive_mode != "Never"
        spec = {"interactive": interactive} | ({"cluster": self._cluster_info()} if plugin.provide_cluster_info else {})
        info = json.dumps({"apiVersion": plugin.api_version, "kind": "ExecCredential", "spec": spec}, default=str)
        try:
            done = subprocess.run(
                [name, *plugin.args],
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
        except subprocess.TimeoutExpired as error:  # its text has the arguments
            raise self._failure(f"the plugin {name} gave no answer in {error.timeout:.0f} s") from None
        if done.returncode:
            raise self._failure(f"the plugin {name} exited with {done.returncode}{_last_words(plugin, done)}")
        try:
            reply = json.loads(done.stdout)
            issued = Credential.model_validate({key: value for key, value in reply["status"].items() if value})
            if reply["apiVersion"] == plugin.api_version and (issued.token or (issued.certificate and issued.key)):
                return issued
        except (ValueError, KeyError, TypeError, AttributeError):  # their text may quote a token
            pass
        raise self._failure(
            f"the plugin {name} printed no ExecCredential of {plugin.api_version} with a token or a key"
        )

    def _from_provider(self) -> str:
        """The client library renews an OIDC token. Given no authority, it would not verify the issuer."""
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
            raise self._failure(f"its auth-provider gave no token ({type(error).__name__}); log in again") from None


def _last_words(plugin: Plugin, done: "subprocess.CompletedProcess[str]") -> str:
    """What it complained of, without anything that could be a secret: this can end up in a report."""
    said = " ".join((done.stderr or "").strip().splitlines()[-3:])
    given = [*(variable.value for variable in plugin.env), *(argument.split("=")[-1] for argument in plugin.args)]
    for secret in sorted({*given, *re.findall(r'[^\s"]+', done.stdout)}, key=len, reverse=True):
        said = said.replace(secret, "[hidden]") if len(secret) >= 6 else said
    return f": {LIKE_A_TOKEN.sub('[hidden]', said)[:400]}" if said else ""
