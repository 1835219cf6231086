"""A private mirror: a small registry on each node's own loopback, which wants a login."""

import base64
import contextlib
import hashlib
import json
import tarfile

from tests.support import eventually

MIRROR = "127.0.0.1:5000/mirror"
PASSWORD = "s3cret-of-the-mirror"
# It serves no layer: the nodes have that one already. A slow pull is a manifest that arrives a byte at a time.
REGISTRY = """
import hashlib, http.server, sys, time
login, manifest, config, seconds = sys.argv[1:]
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = (manifest if "/manifests/" in self.path else config).encode()
        self.send_response(200 if self.headers["Authorization"] == f"Basic {login}" else 401)
        self.send_header("WWW-Authenticate", 'Basic realm="mirror"')
        self.send_header("Content-Type", "application/vnd.oci.image.manifest.v1+json")
        self.send_header("Docker-Content-Digest", f"sha256:{hashlib.sha256(body).hexdigest()}")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        is_slow = self.headers["Authorization"] and "/manifests/" in self.path
        for byte in body * (self.command == "GET"):
            time.sleep(float(seconds) / len(body) if is_slow else 0)
            self.wfile.write(bytes([byte]))
    do_HEAD = do_GET
server = http.server.ThreadingHTTPServer(("127.0.0.1", 5000), Handler)
print("listening", flush=True)
server.serve_forever()
"""


def arguments(lab, pull_seconds=0):
    """Return the arguments with which REGISTRY serves the probe's image."""
    with tarfile.open(lab.layout.images / "python.tar") as image:
        config, size = image.extractfile("config.json").read(), image.getmember("layer.tar").size
    kind, digest = "application/vnd.oci.image", f"sha256:{hashlib.sha256(config).hexdigest()}"
    manifest = {
        "schemaVersion": 2,
        "config": {"mediaType": f"{kind}.config.v1+json", "digest": digest, "size": len(config)},
        "layers": [
            {"mediaType": f"{kind}.layer.v1.tar", "digest": json.loads(config)["rootfs"]["diff_ids"][0], "size": size}
        ],
    }
    login = base64.b64encode(f"me:{PASSWORD}".encode()).decode()
    return [login, json.dumps(manifest), config.decode(), str(pull_seconds)]


def log_in(lab):
    """Create the pull Secret, and return the config that uses the mirror."""
    login = ("--docker-server=127.0.0.1:5000", "--docker-username=me", f"--docker-password={PASSWORD}")
    lab.kubectl("create", "secret", "docker-registry", "mirror", *login)
    return {"images": {"registry": MIRROR, "pullSecrets": ["default/mirror"]}}


@contextlib.contextmanager
def mirror(lab):
    """Serve the probe's image, and yield the config that uses it."""
    for node in ("node-1", "node-2"):
        placed = json.dumps({"spec": {"nodeName": node, "hostNetwork": True, "terminationGracePeriodSeconds": 0}})
        lab.kubectl(
            "run",
            node,
            "--image=python:3.12-slim",
            f"--overrides={placed}",
            "--",
            "python3",
            "-c",
            REGISTRY,
            *arguments(lab),
        )
    config = log_in(lab)
    try:
        eventually(lambda: all("listening" in lab.kubectl("logs", pod, check=False) for pod in ("node-1", "node-2")))
        yield config
    finally:
        lab.kubectl("delete", "pod/node-1", "pod/node-2", "secret/mirror")
