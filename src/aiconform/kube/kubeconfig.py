"""Finds and merges kubeconfigs as kubectl does. The client library's reader differs, and can pick another cluster."""

import json
import os
import tempfile
from pathlib import Path
from typing import Annotated, Any, TypeVar

import yaml
from pydantic import (
    AfterValidator,
    Base64Bytes,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from aiconform import user_files, yaml_file
from aiconform.errors import UsageError

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Resolve a path against the folder of the kubeconfig that names it."""
    return Path((info.context or {})["folder"], path)


def _resolve_command(command: str, info: ValidationInfo) -> str:
    """Resolve a plugin's command. A bare name is left to be looked up in PATH."""
    return str(_resolve_path(Path(command), info)) if os.sep in command else command


File = Annotated[Path, AfterValidator(_resolve_path)]


class Entry(BaseModel):
    """A part of a kubeconfig. Its keys have hyphens, and an empty value counts as not set."""

    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v not in (None, "")} if isinstance(data, dict) else data


class Context(Entry):
    """A kubeconfig's `context` entry."""

    cluster: str
    user: str = ""


class Server(Entry):
    """A kubeconfig's `cluster` entry."""

    server: str
    certificate_authority: File | None = None
    certificate_authority_data: Base64Bytes | None = None
    insecure_skip_tls_verify: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = None
    disable_compression: bool = False
    extensions: list[dict[str, Any]] = []


class Variable(Entry):
    """An environment variable for a credential plugin."""

    name: str
    value: str = ""


class Plugin(Entry):
    """A user's `exec` entry: the credential plugin to run."""

    command: Annotated[str, AfterValidator(_resolve_command)]
    args: list[str] = []
    env: list[Variable] = []
    api_version: str = Field(alias="apiVersion")
    install_hint: str = Field(default="", alias="installHint")
    provide_cluster_info: bool = Field(default=False, alias="provideClusterInfo")
    interactive_mode: str = Field(default="IfAvailable", alias="interactiveMode")


class User(Entry):
    """A kubeconfig's `user` entry."""

    client_certificate: File | None = None
    client_certificate_data: Base64Bytes | None = None
    client_key: File | None = None
    client_key_data: Base64Bytes | None = None
    token: str | None = None
    token_file: File | None = Field(default=None, alias="tokenFile")
    username: str | None = None
    password: str = ""
    plugin: Plugin | None = Field(default=None, alias="exec")
    auth_provider: dict[str, Any] | None = None
    as_user: str | None = Field(default=None, alias="as")
    as_uid: str | None = None
    as_groups: list[str] = []
    as_user_extra: dict[str, list[str]] = {}


E = TypeVar("E", bound=Entry)


class Access(BaseModel):
    """A resolved context: everything needed to connect to a cluster."""

    context: str
    server: Server
    user: User
    scratch: Path | None


def _files(explicit: Path | None) -> list[Path]:
    """Return the kubeconfig files that exist: from --kubeconfig, or else KUBECONFIG, or else ~/.kube/config."""
    listed = [Path(part) for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part]
    if explicit:
        candidates = [explicit]
    elif listed:
        candidates = listed
    else:
        candidates = [Path.home() / ".kube/config"]
    if found := [path for path in candidates if path.exists()]:
        return found
    raise UsageError(
        f"no kubeconfig at {', '.join(map(str, candidates))}.\n"
        "Set KUBECONFIG or pass --kubeconfig. To try aiconform without a cluster, use `make demo`."
    )


def _read(path: Path) -> dict[str, Any]:
    try:
        document = yaml_file.load(user_files.read(path)) or {}
    except OSError as error:
        raise UsageError(f"cannot read the kubeconfig {path}: {error.strerror}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:  # its text quotes the file, which may hold a token
        mark = getattr(error, "problem_mark", None)
        line = f" (line {mark.line + 1})" if mark else ""
        raise UsageError(f"the kubeconfig {path} is not valid YAML{line}") from None
    if not isinstance(document, dict):
        raise UsageError(f"{path} is not a kubeconfig: expected a YAML mapping with clusters, contexts and users")
    return document


def _entries_by_name(documents: dict[Path, dict[str, Any]], kind: str) -> dict[str, tuple[Path, Any]]:
    """Return the contexts, clusters or users by name, each with its file. The first file to define a name wins."""
    merged: dict[str, tuple[Path, Any]] = {}
    for path, document in documents.items():
        entries = document.get(f"{kind}s") or []
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise UsageError(f"cannot use the kubeconfig {path}: {kind}s must be a list of entries with a name")
        names = [str(entry.get("name", "")) for entry in entries]
        if duplicate := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"cannot use the kubeconfig {path}: it has two {kind}s named {duplicate!r}")
        merged = {name: (path, entry.get(kind) or {}) for name, entry in zip(names, entries, strict=True)} | merged
    return merged


def _pick(documents: dict[Path, dict[str, Any]], kind: str, name: str, model: type[E]) -> E:
    """Return the named context, cluster or user, parsed as `model`."""
    known = _entries_by_name(documents, kind)
    if name not in known:
        where = ", ".join(map(str, documents))
        raise UsageError(f"no {kind} {name!r} in the kubeconfig {where}; it has: {', '.join(known) or 'none'}")
    path, entry = known[name]
    try:
        return model.model_validate(entry, context={"folder": path.absolute().parent})
    except ValidationError as invalid:  # without the value, which may be a credential
        error = invalid.errors(include_input=False)[0]
        key = ".".join(map(str, error["loc"]))
        raise UsageError(f"cannot use the kubeconfig {path}: {kind} {name!r}: {key}: {error['msg']}") from None


def _resolve(explicit: Path | None, context: str | None, scratch: Path | None) -> Access:
    """Merge the kubeconfigs, and resolve the given context or else the current one."""
    documents = {path: _read(path) for path in _files(explicit)}
    if not context:
        current = (document.get("current-context") for document in documents.values())
        context = next((str(name) for name in current if name), None)
    if not context:
        raise UsageError(f"the kubeconfig {', '.join(map(str, documents))} has no current context; pass --context")
    chosen = _pick(documents, "context", context, Context)
    server = _pick(documents, "cluster", chosen.cluster, Server)
    if "://" not in server.server:
        has_tls = server.certificate_authority or server.certificate_authority_data or server.insecure_skip_tls_verify
        server.server = f"{'https' if has_tls else 'http'}://{server.server}"
    if server.insecure_skip_tls_verify and (server.certificate_authority or server.certificate_authority_data):
        raise UsageError(
            f"the kubeconfig's cluster {chosen.cluster!r} sets both a certificate authority and "
            "insecure-skip-tls-verify; remove one"
        )
    needs_user = server.server.startswith("https") or chosen.user in _entries_by_name(documents, "user")
    user = _pick(documents, "user", chosen.user, User) if needs_user else User()
    return Access(context=context, server=server, user=user, scratch=scratch)


def load(explicit: Path | None, context: str | None, scratch: Path | None) -> tuple[Access, str]:
    """Return the connection settings and the context's name.

    Processes with the same `scratch` share the first result, so `kubectl config use-context` cannot redirect a run.
    """
    cached = scratch / "access" if scratch else None
    if cached and cached.exists():
        access = Access.model_validate_json(cached.read_bytes(), context={"folder": "/"})
    else:
        access = _resolve(explicit, context, scratch)
        if cached:
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=scratch, delete=False) as stream:
                stream.write(access.model_dump_json(by_alias=True))
            Path(stream.name).replace(cached)
    return access, access.context


def of_this_pod(folder: Path) -> Path:
    """Write a kubeconfig for this pod's ServiceAccount, and return its path.

    It is never used as a fallback, because a CI job's pod has a ServiceAccount too, in the wrong cluster.
    """
    host = os.environ.get("KUBERNETES_SERVICE_HOST")
    port = os.environ.get("KUBERNETES_SERVICE_PORT")
    if not host or not (ACCOUNT / "token").exists():
        raise UsageError("cannot use in-cluster credentials: this is not a pod with a service account token")
    name = "in-cluster"
    address = f"[{host}]" if ":" in host else host
    cluster = {"server": f"https://{address}:{port}", "certificate-authority": str(ACCOUNT / "ca.crt")}
    document = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"tokenFile": str(ACCOUNT / "token")}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(document))
    return folder / "kubeconfig"
