"""Making a self-signed, name-constrained CA."""

import ipaddress
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=3650)
CLOCK_SKEW = timedelta(days=2)
SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=True,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)


def new_authority(hosts: Iterable[str]) -> bytes:
    """A new key followed by its certificate, in PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    serial = x509.random_serial_number()
    # Trust stores look issuers up by name, so two of our CAs must not share one.
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"bili local CA {serial % 2**32:08x}")])
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), serial, now - CLOCK_SKEW, now + LIFETIME)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .add_extension(SIGNS_CERTIFICATES, critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(_constraints(hosts), critical=True)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)


def _constraints(hosts: Iterable[str]) -> x509.NameConstraints:
    """Constraints that permit these hosts, with their subdomains, and nothing else."""
    names: list[x509.GeneralName] = []
    addresses: list[x509.GeneralName] = []
    for host in hosts:
        with suppress(ValueError):
            addresses.append(x509.IPAddress(ipaddress.ip_network(host)))
        # An IPv4 address is listed as a name too, because OpenSSL holds a dotted common name to the DNS constraints.
        if ":" not in host:
            names.append(x509.DNSName(host.encode("idna").decode()))
    # A kind of name that is not mentioned is unconstrained, so with no address to permit, all must be excluded.
    every_address = [x509.IPAddress(ipaddress.ip_network(network)) for network in ("0.0.0.0/0", "::/0")]
    return x509.NameConstraints(names + addresses, None if addresses else every_address)
