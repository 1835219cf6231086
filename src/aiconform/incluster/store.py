"""Keeps a report folder in ConfigMaps. Unlike a pod's log or volume, they outlive its node."""

import base64
import io
import zipfile
import zlib
from pathlib import Path

from aiconform import user_files
from aiconform.errors import UsageError
from aiconform.framework.labels import SETUP_LABEL
from aiconform.kube.client import Cluster
from aiconform.report import parsing

JOB_LABEL = (
    "aiconform.io/job"  # its value is the run's id; not the run's own label, since the run cleans up what has that
)
PART_BYTES = 700_000  # a ConfigMap holds 1 MiB
MAX_FOLDER_BYTES = 1_000_000_000  # once unzipped


def labels(namespace: str, run_id: str) -> dict[str, str]:
    return {JOB_LABEL: run_id, SETUP_LABEL: namespace}


def put(cluster: Cluster, namespace: str, run_id: str, folder: Path) -> None:
    """Zip a report folder, and store it in as many ConfigMaps as it needs."""
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for path in sorted(folder.rglob("*")):
            archive.write(path, path.relative_to(folder))
    data = packed.getvalue()
    parts = [data[start : start + PART_BYTES] for start in range(0, len(data), PART_BYTES)]
    for number, part in enumerate(parts):
        metadata = {"name": f"aiconform-{run_id}-report-{number}", "labels": labels(namespace, run_id)}
        content = {"data": {"part": str(number), "of": str(len(parts))}}
        content["binaryData"] = {"zip": base64.b64encode(part).decode()}
        cluster.create(
            f"/api/v1/namespaces/{namespace}/configmaps", {"metadata": metadata, "immutable": True, **content}
        )


def report_json(archive: zipfile.ZipFile) -> bytes:
    """Return the report.json of a stored report, or raise TooLarge."""
    with archive.open("report.json") as stream:
        return user_files.read_stream(stream, "report.json", parsing.MAX_BYTES)


def get(cluster: Cluster, namespace: str, run_id: str) -> zipfile.ZipFile | None:
    """Return a run's stored report, or None if any part of it is missing."""
    found = cluster.list(f"/api/v1/namespaces/{namespace}/configmaps", labelSelector=f"{JOB_LABEL}={run_id}")
    try:
        parts = sorted(
            (entry for entry in found if "binaryData" in entry), key=lambda entry: int(entry["data"]["part"])
        )
        if not parts or len(parts) != int(parts[0]["data"]["of"]):
            return None
        archive = zipfile.ZipFile(io.BytesIO(b"".join(base64.b64decode(part["binaryData"]["zip"]) for part in parts)))
        if sum(entry.file_size for entry in archive.infolist()) > MAX_FOLDER_BYTES:
            raise user_files.TooLarge(MAX_FOLDER_BYTES, "its folder")
        report_json(archive)
    except user_files.TooLarge as error:
        raise UsageError(f"cannot unzip {error.filename} from run {run_id}: {error.strerror}") from error
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise UsageError(f"the stored report of run {run_id} is damaged ({error})") from error
    return archive
