"""Creates the lab's certificates and kubeconfigs, which are new at every start."""

import base64
import datetime
import ipaddress
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from aiconform import yaml_output
from aiconform.lab.layout import API_PORT, API_SERVICE_IP, CONTROL_IP, Lab

Authority = tuple[x509.Name, ec.EllipticCurvePrivateKey]


def _issue(path: Path, subject: str, signer: Authority | None = None, *names: x509.GeneralName) -> Authority:
    """Write a certificate and its key to `path`.crt and `path`.key. With no signer, it is a self-signed CA."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string(subject)
    issuer, signing_key = signer or (name, key)
    start = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=1)
    builder = x509.CertificateBuilder(
        issuer, name, key.public_key(), x509.random_serial_number(), start, start + datetime.timedelta(days=365)
    )
    authority = signer is None
    # Python 3.13 and later refuse a chain that lacks the key usage and identifiers.
    extensions: list[tuple[x509.ExtensionType, bool]] = [
        (x509.BasicConstraints(ca=authority, path_length=None), True),
        (x509.KeyUsage(True, False, False, False, False, authority, False, False, False), True),
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key()), False),
    ]
    if names:
        extensions.append((x509.SubjectAlternativeName(names), False))
    for extension, critical in extensions:
        builder = builder.add_extension(extension, critical)
    pem = serialization.Encoding.PEM
    path.with_suffix(".crt").write_bytes(builder.sign(signing_key, hashes.SHA256()).public_bytes(pem))
    path.with_suffix(".key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.TraditionalOpenSSL, serialization.NoEncryption())
    )
    return name, key


def encoded(path: Path) -> str:
    """Return the file's contents in base64."""
    return base64.b64encode(path.read_bytes()).decode()


def for_stand_ins(folder: Path) -> Authority:
    """Create a CA and the stand-ins' serving certificate, and return the CA."""
    ca = _issue(folder / "ca", "CN=aiconform-lab")
    services = [x509.DNSName(f"{name}.lab-system.svc") for name in ("adapter", "operator")]
    _issue(folder / "stand-ins", "CN=stand-ins", ca, *services)
    return ca


def create(lab: Lab, host_port: int) -> None:
    """Create all the lab's certificates, and kubeconfigs for use from the host and from inside the lab."""
    lab.pki.mkdir()
    ca = for_stand_ins(lab.pki)
    addresses = [x509.IPAddress(ipaddress.ip_address(ip)) for ip in ("127.0.0.1", CONTROL_IP, API_SERVICE_IP)]
    hosts = [x509.DNSName(f"kubernetes{rest}") for rest in ("", ".default", ".default.svc")]
    _issue(lab.pki / "server", "CN=kube-apiserver", ca, *addresses, *hosts)
    _issue(lab.pki / "admin", "CN=admin,O=system:masters", ca)
    _issue(lab.pki / "accounts", "CN=service-accounts")
    _issue(lab.pki / "proxy", "CN=front-proxy", _issue(lab.pki / "proxy-ca", "CN=front-proxy-ca"))

    name = "aiconform-lab"
    user = {
        "client-certificate-data": encoded(lab.pki / "admin.crt"),
        "client-key-data": encoded(lab.pki / "admin.key"),
    }
    for path, server in (
        (lab.kubeconfig, f"127.0.0.1:{host_port}"),
        (lab.inner_kubeconfig, f"{CONTROL_IP}:{API_PORT}"),
    ):
        cluster = {"server": f"https://{server}", "certificate-authority-data": encoded(lab.pki / "ca.crt")}
        document = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": name,
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": user}],
        }
        path.touch(0o600)
        path.write_text(yaml_output.dump(document))
