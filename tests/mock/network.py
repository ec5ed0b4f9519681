"""A certificate authority and an HTTP proxy that make the mock answer under any host name."""

import asyncio
import contextlib
import datetime
import ipaddress
import ssl

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PEM = serialization.Encoding.PEM
LOOPBACK = "127.0.0.1"


class Authority:
    def __init__(self, folder):
        self._folder, self._contexts = folder, {}
        self._key = ec.generate_private_key(ec.SECP256R1())
        self._name = x509.Name.from_rfc4514_string(f"CN=Mock provider CA {x509.random_serial_number():x}")
        signs_only = x509.KeyUsage(False, False, False, False, False, True, True, False, False)
        self.file = folder / "ca.pem"
        self.file.write_bytes(self._issue(self._name, self._key, x509.BasicConstraints(True, 0), signs_only))

    def server_context(self):
        """Shows a certificate for whichever name the caller asks for."""

        def choose(connection, host, _context):
            connection.context = self._context(host or "localhost")

        context = self._context("localhost")
        context.sni_callback = choose
        return context

    def _context(self, host):
        if host not in self._contexts:
            key = ec.generate_private_key(ec.SECP256R1())
            names = x509.SubjectAlternativeName([x509.DNSName(host), x509.IPAddress(ipaddress.ip_address(LOOPBACK))])
            certificate = self._issue(x509.Name.from_rfc4514_string("CN=Mock provider"), key, names)
            secret = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
            file = self._folder / "leaf.pem"
            file.write_bytes(secret + certificate)
            self._contexts[host] = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            self._contexts[host].load_cert_chain(file)
        return self._contexts[host]

    def _issue(self, subject, key, *extensions):
        now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
        serial = x509.random_serial_number()
        builder = x509.CertificateBuilder(self._name, subject, key.public_key(), serial, now - day, now + day)
        for extension in (
            x509.SubjectKeyIdentifier.from_public_key(key.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(self._key.public_key()),
            *extensions,
        ):
            builder = builder.add_extension(extension, critical=isinstance(extension, x509.BasicConstraints))
        return builder.sign(self._key, hashes.SHA256()).public_bytes(PEM)


async def serve_proxy(plain_port, tls_port, targets):
    """Whatever a caller asks this proxy for, it is connected to one of the two local ports."""

    async def serve(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(OSError, EOFError, asyncio.CancelledError):
            opening = await reader.readuntil(b"\r\n\r\n")
            method, target, _ = opening.split(b" ", 2)
            targets.append(target.decode())
            if method == b"CONNECT":
                writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
                opening = await reader.readexactly(1)
            is_handshake = opening == b"\x16"
            answers, requests = await asyncio.open_connection(LOOPBACK, tls_port if is_handshake else plain_port)
            requests.write(opening)
            await asyncio.gather(_copy(reader, requests), _copy(answers, writer))

    return await asyncio.start_server(serve, LOOPBACK)


async def _copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while data := await reader.read(2**16):
            writer.write(data)
            await writer.drain()
