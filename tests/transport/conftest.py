"""One proxy, behind a user's own proxy, with a TLS origin and a plain one."""

import http.client
import ssl
from types import SimpleNamespace

import pytest

from tests.proxy import Proxy
from tests.transport.servers import Origin, UsersProxy, corporate_tls, serving

MODEL_HOST = "api.anthropic.com"


@pytest.fixture(scope="package")
def far_end(tmp_path_factory):
    tls, root = corporate_tls(tmp_path_factory.mktemp("corporate"), [MODEL_HOST, "code.example", "localhost"])
    with serving(Origin, tls) as secure, serving(Origin) as plain, serving(UsersProxy, leads_to=secure.port) as users:
        address = f"http://me:p%40ss@127.0.0.1:{users.port}"
        env = {"HTTPS_PROXY": address, "HTTP_PROXY": address, "SSL_CERT_FILE": str(root)}
        yield SimpleNamespace(secure=secure, plain=plain, users_proxy=users, tls=tls, root=root, env=env)


@pytest.fixture(scope="package")
def proxy(far_end):
    with Proxy(env=far_end.env) as proxy:
        yield proxy


def tunnel(port, host, host_port, trusted=None, headers=None):
    if trusted:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        context.load_verify_locations(trusted)
        connection = http.client.HTTPSConnection("127.0.0.1", port, context=context, timeout=20)
    else:
        connection = direct(port)
    connection.set_tunnel(host, host_port, headers)
    return connection


def direct(port):
    return http.client.HTTPConnection("127.0.0.1", port, timeout=20)


@pytest.fixture(params=["intercepted", "prefixed", "absolute URL", "plain tunnel"])
def way(request, proxy, far_end):
    """Each of the ways in which a model call can arrive."""
    port, plain = proxy.port, far_end.plain
    connection, prefix, origin = {
        "intercepted": (tunnel(port, MODEL_HOST, 443, proxy.ca), "", far_end.secure),
        "prefixed": (direct(port), f"/bili/https://{MODEL_HOST}", far_end.secure),
        "absolute URL": (direct(port), f"http://127.0.0.1:{plain.port}", plain),
        "plain tunnel": (tunnel(port, "127.0.0.1", plain.port), "", plain),
    }[request.param]

    def send(path, body=b"not JSON", headers=None, method="POST"):
        connection.request(method, prefix + path, body, headers or {})

    def ask(*args, **kwargs):
        send(*args, **kwargs)
        return connection.getresponse()

    yield SimpleNamespace(send=send, ask=ask, origin=origin, connection=connection)
    connection.close()
