"""A stand-in for Anthropic's Messages API on loopback: TLS, a prefix cache, and whatever model it is given."""

import hashlib
import json
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from bili_addon.fold.history import Json
from bili_addon.wire.parts import blocks_of

type Model = Callable[[Json], list[Json]]  # from a request to the content of its reply

HOST = "localhost"
_BYTES_PER_TOKEN = 3


class _Cache:
    """What precedes a breakpoint is written, and the longest prefix written before is read."""

    def __init__(self) -> None:
        self._prefixes: set[bytes] = set()

    def usage(self, request: Json) -> dict[str, int]:
        parts = [request.get("tools"), request.get("system"), *(message["content"] for message in request["messages"])]
        digest, size, read, marked = hashlib.sha256(), 0, 0, 0
        for block in (block for part in parts for block in blocks_of(part)):
            spelled = json.dumps(block | {"cache_control": None}, sort_keys=True).encode()
            digest.update(spelled)
            size += len(spelled) // _BYTES_PER_TOKEN
            if digest.digest() in self._prefixes:
                read = size
            if "cache_control" in block:
                self._prefixes.add(digest.digest())
                marked = size
        written = max(marked - read, 0)
        fresh = size - read - written
        return {"input_tokens": fresh, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}


@contextmanager
def serving(model: Model, certificate: Path) -> Iterator[int]:
    """Gives the port, having written the certificate that callers must trust."""
    cache, lock = _Cache(), threading.Lock()

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            with lock:
                content, usage = model(request), cache.usage(request)
            usage["output_tokens"] = len(json.dumps(content)) // _BYTES_PER_TOKEN
            stop = "tool_use" if content[-1]["type"] == "tool_use" else "end_turn"
            message = {"id": "msg_scripted", "type": "message", "role": "assistant", "model": request["model"]}
            body = json.dumps(message | {"content": content, "stop_reason": stop, "usage": usage}).encode()
            self.send_response_only(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    class Server(ThreadingHTTPServer):
        def handle_error(self, *_: object) -> None:
            """A proxy that stops hangs up on its summary call. Any failure that matters reaches the agent."""

    with Server(("127.0.0.1", 0), Handler) as server:
        server.socket = _tls(certificate).wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()


def _tls(file: Path) -> ssl.SSLContext:
    key, now, day = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), timedelta(days=1)
    name = x509.Name.from_rfc4514_string("CN=bili scripted provider")
    builder = x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(HOST)]), critical=False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    file.write_bytes(private + builder.sign(key, hashes.SHA256()).public_bytes(pem))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(file)
    return context
