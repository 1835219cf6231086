"""PRODUCT.yaml files of our own making."""

import yaml

from aiconform.checklist import CATEGORY_OF, LEVELS
from aiconform.submission.metadata import FIELDS


def metadata(release="1.37"):
    url = f"https://github.com/cncf/k8s-conformance/tree/master/v{release}/acme"
    return dict.fromkeys(FIELDS, "Acme") | {"kubernetesVersion": f"v{release}", "k8sConformanceUrl": url}


def product(release="1.37"):
    """One that is accepted."""
    spec = {}
    for name, level in LEVELS[release].items():
        answer = {"status": "Implemented", "evidence": ["https://acme.example/docs"]} if level == "MUST" else {}
        blank = {"id": name, "description": "d", "level": level, "status": "", "evidence": [], "notes": ""}
        spec.setdefault(CATEGORY_OF[name], []).append(blank | answer)
    return {"metadata": metadata(release), "spec": spec}


def answers(document):
    return {entry["id"]: entry for entries in document["spec"].values() for entry in entries}


def written(document, top, release="1.37", **files):
    (folder := top / f"v{release}/acme").mkdir(parents=True)
    text = document if isinstance(document, str) else yaml.safe_dump(document, sort_keys=False)
    for name, content in {"PRODUCT.yaml": text, **files}.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / "PRODUCT.yaml"
