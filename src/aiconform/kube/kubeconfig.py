"""Finds and merges kubeconfigs as kubectl does. The client library's own reader differs, at worst by cluster."""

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

from aiconform.errors import UsageError

ACCOUNT = Path("/var/run/secrets/kubernetes.io/serviceaccount")


def _beside_its_file(path: Path, info: ValidationInfo) -> Path:
    return Path((info.context or {})["folder"], path)


def _program(command: str, info: ValidationInfo) -> str:
    """A bare name is looked for in PATH."""
    return str(_beside_its_file(Path(command), info)) if os.sep in command else command


File = Annotated[Path, AfterValidator(_beside_its_file)]


class Entry(BaseModel):
    model_config = ConfigDict(alias_generator=lambda name: name.replace("_", "-"), coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, data: Any) -> Any:
        return {k: v for k, v in data.items() if v not in (None, "")} if isinstance(data, dict) else data


class Context(Entry):
    cluster: str
    user: str = ""


class Server(Entry):
    server: str
    certificate_authority: File | None = None
    certificate_authority_data: Base64Bytes | None = None
    insecure_skip_tls_verify: bool = False
    tls_server_name: str | None = None
    proxy_url: str | None = None
    extensions: list[dict[str, Any]] = []


class Variable(Entry):
    name: str
    value: str = ""


class Plugin(Entry):
    command: Annotated[str, AfterValidator(_program)]
    args: list[str] = []
    env: list[Variable] = []
    api_version: str = Field(alias="apiVersion")
    install_hint: str = Field(default="", alias="installHint")
    provide_cluster_info: bool = Field(default=False, alias="provideClusterInfo")
    interactive_mode: str = Field(default="IfAvailable", alias="interactiveMode")


class User(Entry):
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
    context: str
    server: Server
    user: User
    scratch: Path | None


def _files(explicit: Path | None) -> list[Path]:
    listed = [Path(part) for part in os.environ.get("KUBECONFIG", "").split(os.pathsep) if part]
    candidates = [explicit] if explicit else listed or [Path.home() / ".kube/config"]
    if found := [path for path in candidates if path.exists()]:
        return found
    raise UsageError(
        f"no kubeconfig at {', '.join(map(str, candidates))}.\n"
        "Set KUBECONFIG or pass --kubeconfig. To try the suite without a cluster, use `make demo`."
    )


def _read(path: Path) -> dict[str, Any]:
    try:
        document = yaml.load(path.read_bytes(), yaml.CSafeLoader) or {}
    except OSError as error:
        raise UsageError(f"cannot read the kubeconfig {path}: {error.strerror}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:  # its text quotes the file, which may hold a token
        line = f" (line {mark.line + 1})" if (mark := getattr(error, "problem_mark", None)) else ""
        raise UsageError(f"the kubeconfig {path} is not valid YAML{line}") from None
    if not isinstance(document, dict):
        raise UsageError(f"{path} is not a kubeconfig")
    return document


def _named(documents: dict[Path, dict[str, Any]], kind: str) -> dict[str, tuple[Path, Any]]:
    """The first file that has a name wins it whole."""
    merged: dict[str, tuple[Path, Any]] = {}
    for path, document in documents.items():
        entries = document.get(f"{kind}s") or []
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise UsageError(f"cannot use the kubeconfig {path}: {kind}s must be a list of entries with a name")
        names = [str(entry.get("name", "")) for entry in entries]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise UsageError(f"cannot use the kubeconfig {path}: it has two {kind}s named {twice!r}")
        merged = {name: (path, entry.get(kind) or {}) for name, entry in zip(names, entries, strict=True)} | merged
    return merged


def _pick(documents: dict[Path, dict[str, Any]], kind: str, name: str, model: type[E]) -> E:
    if name not in (known := _named(documents, kind)):
        where = ", ".join(map(str, documents))
        raise UsageError(f"no {kind} {name!r} in {where}; it has: {', '.join(known) or 'none'}")
    path, entry = known[name]
    try:
        return model.model_validate(entry, context={"folder": path.absolute().parent})
    except ValidationError as invalid:  # without the value, which may be a credential
        error = invalid.errors(include_input=False)[0]
        key = ".".join(map(str, error["loc"]))
        raise UsageError(f"cannot use the kubeconfig {path}: {kind} {name!r}: {key}: {error['msg']}") from None


def _resolve(explicit: Path | None, context: str | None, scratch: Path | None) -> Access:
    documents = {path: _read(path) for path in _files(explicit)}
    context = context or next((str(d["current-context"]) for d in documents.values() if d.get("current-context")), None)
    if not context:
        raise UsageError(f"the kubeconfig {', '.join(map(str, documents))} has no current context; pass --context")
    chosen = _pick(documents, "context", context, Context)
    server = _pick(documents, "cluster", chosen.cluster, Server)
    if "://" not in server.server:
        has_tls = server.certificate_authority or server.certificate_authority_data or server.insecure_skip_tls_verify
        server.server = f"{'https' if has_tls else 'http'}://{server.server}"
    if server.insecure_skip_tls_verify and (server.certificate_authority or server.certificate_authority_data):
        raise UsageError(f"the cluster {chosen.cluster!r} has both an authority and insecure-skip-tls-verify; keep one")
    is_needed = server.server.startswith("https") or chosen.user in _named(documents, "user")
    user = _pick(documents, "user", chosen.user, User) if is_needed else User()
    return Access(context=context, server=server, user=user, scratch=scratch)


def load(explicit: Path | None, context: str | None, scratch: Path | None) -> tuple[Access, str]:
    """Returns the way in and the context's name.

    Processes with the same `scratch` share one reading, so `kubectl config use-context` cannot move a live run.
    """
    kept = scratch / "access" if scratch else None
    if kept and kept.exists():
        access = Access.model_validate_json(kept.read_bytes(), context={"folder": "/"})
    else:
        access = _resolve(explicit, context, scratch)
        if kept:
            with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=scratch, delete=False) as stream:
                stream.write(access.model_dump_json(by_alias=True))
            Path(stream.name).replace(kept)
    return access, access.context


def of_this_pod(folder: Path) -> Path:
    """Writes a kubeconfig for the pod's service account. It is never a fallback: a CI job's pod has one too."""
    host, port = (os.environ.get(f"KUBERNETES_SERVICE_{part}") for part in ("HOST", "PORT"))
    if not host or not (ACCOUNT / "token").exists():
        raise UsageError("this is not a pod with a service account token")
    name, address = "in-cluster", f"[{host}]" if ":" in host else host
    cluster = {"server": f"https://{address}:{port}", "certificate-authority": str(ACCOUNT / "ca.crt")}
    document = {
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": cluster}],
        "users": [{"name": name, "user": {"tokenFile": str(ACCOUNT / "token")}}],
    }
    (folder / "kubeconfig").write_text(json.dumps(document))
    return folder / "kubeconfig"
