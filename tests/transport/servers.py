"""Small loopback servers that stand at the far end: an origin, and a user's own proxy."""

import gzip
import json
import select
import socket
import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from mitmproxy.certs import CertStore


class Origin(BaseHTTPRequestHandler):
    """Records each request. `?do=NAME` picks the reply."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        request = SimpleNamespace(method=self.command, path=self.path, headers=self.headers, body=self.read_body())
        request.peer = self.client_address
        self.server.seen.append(request)
        getattr(self, f"reply_{parse_qs(urlsplit(self.path).query).get('do', ['ok'])[0]}")()

    do_POST = do_GET

    def read_body(self):
        if "Transfer-Encoding" not in self.headers:
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def whole(self, status, body, headers=None):
        self.head(status, {"Content-Type": "application/json", "Content-Length": len(body), **(headers or {})})
        self.wfile.write(body)

    def first_event(self):
        self.head(200, {"Content-Type": "text/event-stream", "Transfer-Encoding": "chunked"})
        self.wfile.write(b"9\r\ndata: 1\n\n\r\n")

    def reply_ok(self):
        self.whole(200, b'{"ok":true}', {"Set-Cookie": "visit=1"})

    def reply_gzip(self):
        self.whole(200, gzip.compress(b'{"ok":true}'), {"Content-Encoding": "gzip"})

    def reply_busy(self):
        self.whole(429, json.dumps({"error": "slow down"}).encode(), {"Retry-After": "7"})

    def reply_moved(self):
        self.whole(307, b"", {"Location": "/elsewhere"})

    def reply_stream(self):
        self.first_event()
        assert self.server.go_on.acquire(timeout=20)
        self.wfile.write(b"9\r\ndata: 2\n\n\r\n0\r\n\r\n")

    def reply_cut(self):
        self.first_event()
        self.close_connection = True

    def reply_silence(self):
        with suppress(OSError):
            self.rfile.read(1)
        self.server.hung_up.append(self.path)
        self.close_connection = True


class UsersProxy(Origin):
    """Whatever name it is asked for, it tunnels to one port on loopback. Plain requests it answers itself."""

    def do_CONNECT(self):
        self.server.seen.append(SimpleNamespace(method="CONNECT", path=self.path, headers=self.headers))
        self.close_connection = True
        with socket.create_connection(("127.0.0.1", self.server.leads_to)) as far, suppress(OSError):
            self.head(200, {})
            other = {far: self.connection, self.connection: far}
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 20):
                other[source].sendall(data)


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, *_):
        pass  # Refused handshakes and hang-ups are what several tests are about.


@contextmanager
def serving(handler, tls=None, **attributes):
    with Server(("127.0.0.1", 0), handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        vars(server).update(seen=[], hung_up=[], go_on=threading.Semaphore(0), port=server.server_port, **attributes)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def corporate_tls(folder, names):
    """A server context for these names, and the file of the private root that signed it."""

    store = CertStore.from_store(folder, "corporate", 2048)
    alternatives = [x509.DNSName(name) for name in names] + [x509.IPAddress(ip_address("127.0.0.1"))]
    leaf = store.get_cert(names[0], alternatives)
    key = leaf.privatekey.private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    (folder / "leaf.pem").write_bytes(key + leaf.cert.to_pem())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "leaf.pem")
    return context, folder / "corporate-ca-cert.pem"
