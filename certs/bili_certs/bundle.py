"""Trust bundles: public roots, the system's, the user's own, and optionally ours."""

import hashlib
import os
import re
import ssl
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import certifi

from bili_certs.files import create_once

CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\sA-Za-z0-9+/=]+-----END CERTIFICATE-----")

# Each names a file of roots for some family of programs. All but Node's replace that program's defaults.
TRUST_VARIABLES = (
    "SSL_CERT_FILE",
    "NODE_EXTRA_CA_CERTS",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "CODEX_CA_CERTIFICATE",
    "DENO_CERT",
    "GIT_SSL_CAINFO",
)
SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem")


def trust_bundle(ca_folder: Path, *also: Path) -> Path:
    """One file with every root that the user trusts, and those in `also`. It is named after its content."""
    roots = (root for text in _sources(also) for root in CERTIFICATE.findall(text.replace(b"\r", b"")))
    content = b"\n".join(dict.fromkeys(roots)) + b"\n"
    return create_once(ca_folder / "bundles" / f"{hashlib.sha256(content).hexdigest()[:16]}.pem", content)


def _sources(also: tuple[Path, ...]) -> Iterator[bytes]:
    """The text of every file of roots that can be read."""
    named = [os.environ.get(variable) for variable in TRUST_VARIABLES]
    files = [certifi.where(), ssl.get_default_verify_paths().openssl_cafile, *SYSTEM_BUNDLES, *named, *also]
    for folder in filter(None, os.environ.get("SSL_CERT_DIR", "").split(os.pathsep)):
        files += sorted(Path(folder).glob("*"))
    for file in filter(None, files):
        with suppress(OSError):
            yield Path(file).expanduser().read_bytes()
    if sys.platform == "win32":
        for root in ssl.create_default_context().get_ca_certs(binary_form=True):
            yield ssl.DER_cert_to_PEM_cert(root).encode()
