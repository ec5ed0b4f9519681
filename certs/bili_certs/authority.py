"""The certificate authority for one set of hosts. It cannot vouch for any other."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from bili_certs.bundle import CERTIFICATE
from bili_certs.files import create_once


@dataclass(frozen=True)
class Authority:
    """A CA's folder."""

    folder: Path

    @property
    def key_file(self) -> Path:
        """The key with its certificate, under the name that mitmproxy looks for."""
        return self.folder / "mitmproxy-ca.pem"

    @property
    def certificate(self) -> Path:
        """The certificate alone, for clients to trust."""
        return self.folder / "root-ca.pem"


def authority_for(hosts: Collection[str], ca_folder: Path) -> Authority:
    """Find or make it. Constraints are signed into a certificate, so each set of hosts has its own."""
    names = sorted(hosts)
    authority = Authority(ca_folder / hashlib.sha256("\n".join(names).encode()).hexdigest()[:16])
    if not authority.key_file.exists():
        from bili_certs.signing import new_authority  # cryptography is slow to import, and seldom needed.

        create_once(authority.key_file, new_authority(names))
    own = CERTIFICATE.findall(authority.key_file.read_bytes())[:1]
    if not own or CERTIFICATE.findall(create_once(authority.certificate, own[0] + b"\n").read_bytes()) != own:
        raise OSError(f"the CA in {authority.folder} is damaged; `bili doctor --fix` replaces it")
    return authority
