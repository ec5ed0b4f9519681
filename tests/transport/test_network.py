"""What is decrypted, what is trusted, and which way traffic leaves."""

import base64
import json
import socket
import ssl
import subprocess
import threading

import pytest
from websockets.sync.client import connect
from websockets.sync.server import serve

from bili_addon import intercept
from bili_addon.config import ConfigError, load
from bili_addon.transport.routes import Routes
from tests.proxy import BILI, SCRIPTS, Proxy, wait_for
from tests.transport.conftest import MODEL_HOST, direct, tunnel
from tests.transport.servers import UsersProxy, serving

CREDENTIALS = "Basic " + base64.b64encode(b"me:p@ss").decode()


def ask(connection, method, path, headers=None):
    connection.request(method, path, b"", headers or {})
    reply = connection.getresponse()
    return reply.status, reply.read()


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        return unused.getsockname()[1]


def test_other_hosts_are_tunnelled_unread_by_the_users_proxy(proxy, far_end):
    assert ask(tunnel(proxy.port, "code.example", 443, far_end.root), "POST", "/v1/messages")[0] == 200

    connect = far_end.users_proxy.seen[-1]
    assert (connect.path, connect.headers["Proxy-Authorization"]) == ("code.example:443", CREDENTIALS)
    assert proxy.get("stats")["blindTunnels"]["code.example"] >= 1


@pytest.mark.parametrize("path", ["/v1/messages", "/api/other"])
def test_decrypted_requests_leave_by_the_users_proxy(far_end, path):
    with Proxy(env=far_end.env) as proxy:
        far_end.users_proxy.seen.clear()
        assert ask(tunnel(proxy.port, MODEL_HOST, 443, proxy.ca), "POST", path)[0] == 200
        assert "p%40ss" not in proxy.output
    [connect] = far_end.users_proxy.seen
    assert (connect.path, connect.headers["Proxy-Authorization"]) == (f"{MODEL_HOST}:443", CREDENTIALS)


@pytest.mark.parametrize("path", ["/v1/messages", "/simple/"])
def test_plain_http_reaches_the_users_proxy_as_an_absolute_url(proxy, far_end, path):
    assert ask(direct(proxy.port), "POST", f"http://code.example{path}")[0] == 200

    seen = far_end.users_proxy.seen[-1]
    assert (seen.path, seen.headers["Host"]) == (f"http://code.example{path}", "code.example")
    assert seen.headers["Proxy-Authorization"] == CREDENTIALS


def test_the_users_proxy_may_itself_speak_tls(far_end):
    with serving(UsersProxy, far_end.tls, leads_to=far_end.secure.port) as users:
        flags = ["-F", f"https://localhost:{users.port}"]
        with Proxy(flags=flags, env={"SSL_CERT_FILE": far_end.root}) as proxy:
            for path in ("/v1/messages", "/api/other"):
                assert ask(tunnel(proxy.port, MODEL_HOST, 443, proxy.ca), "POST", path)[0] == 200
            assert ask(tunnel(proxy.port, "code.example", 443, far_end.root), "GET", "/")[0] == 200
        assert len(users.seen) == 3


def test_a_websocket_that_is_no_model_call_works(proxy):
    def echo(connection):
        for message in connection:
            connection.send(message)

    with serve(echo, "127.0.0.1", 0) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        host, port = server.socket.getsockname()
        carrier = tunnel(proxy.port, host, port)
        carrier.connect()
        with connect(f"ws://{host}:{port}/reload", sock=carrier.sock) as client:
            for message in ("one", "two", "three"):
                client.send(message)
                assert client.recv(20) == message


def test_a_client_that_speaks_only_http2_is_tunnelled(far_end):
    context = ssl.create_default_context(cafile=far_end.root)
    context.set_alpn_protocols(["h2"])
    with Proxy(flags=["--mitm-domain", "localhost"]) as proxy:
        carrier = tunnel(proxy.port, "localhost", far_end.secure.port)
        carrier.connect()
        context.wrap_socket(carrier.sock, server_hostname="localhost").close()
        assert proxy.get("stats")["blindTunnels"] == {"localhost": 1}


def test_a_tunnel_carries_a_server_that_speaks_first_and_a_half_close(proxy):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connection = tunnel(proxy.port, *server.getsockname())
        connection.connect()
        with server.accept()[0] as far, connection.sock as near:
            far.sendall(b"hello")
            assert near.recv(9) == b"hello"
            near.sendall(b"bye")
            near.shutdown(socket.SHUT_WR)
            assert far.makefile("rb").read() == b"bye"
            far.sendall(b"last word")
            assert near.recv(9) == b"last word"


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1"])
def test_a_named_host_is_decrypted(far_end, host):
    with Proxy(flags=["--mitm-domain", host], env=far_end.env) as proxy:
        assert ask(tunnel(proxy.port, host, far_end.secure.port, proxy.ca), "POST", "/v1/messages")[0] == 200
        assert proxy.get("stats")["modelCalls"] == 1


def test_an_untrusted_upstream_is_sent_nothing(far_end):
    with Proxy(env={"HTTPS_PROXY": far_end.env["HTTPS_PROXY"]}) as proxy:
        far_end.secure.seen.clear()
        status, body = ask(tunnel(proxy.port, MODEL_HOST, 443, proxy.ca), "POST", "/v1/messages?key=marker")
        assert (status, b"not trusted" in body, b"marker" in body) == (502, True, False)
        assert ask(tunnel(proxy.port, MODEL_HOST, 443, proxy.ca), "GET", "/api/other?key=marker")[0] == 502
        assert "marker" not in proxy.log.read_text()
    assert far_end.secure.seen == []


def test_a_client_that_distrusts_us_is_reported(proxy, far_end):
    with pytest.raises(ssl.SSLCertVerificationError):
        tunnel(proxy.port, MODEL_HOST, 443, far_end.root).connect()
    assert wait_for(lambda: [line for line in proxy.get("stats")["warnings"] if "did not trust" in line])


def test_a_silent_upstream_times_out(far_end):
    with Proxy({"network": {"upstreamTimeoutMs": 200}}) as proxy:
        url = f"/bili/http://127.0.0.1:{far_end.plain.port}/v1/messages?do=silence"
        assert ask(direct(proxy.port), "POST", url)[0] == 504


def test_a_server_that_is_down_is_named_without_the_query(proxy):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        where = f"127.0.0.1:{not_listening.getsockname()[1]}"
        status, body = ask(direct(proxy.port), "POST", f"/bili/http://{where}/v1/messages?key=marker")
        with pytest.raises(ConnectionError):
            ask(direct(proxy.port), "GET", f"http://{where}/")
    assert (status, where.encode() in body, b"marker" in body) == (502, True, False)


def test_a_kept_connection_that_the_server_drops_is_replaced(proxy):
    def answer_once_a_connection():
        for _ in range(2):
            connection, _ = server.accept()
            with connection:
                connection.recv(65536)
                connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok")
                connection.recv(65536)

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=answer_once_a_connection, daemon=True).start()
        path = f"/bili/http://127.0.0.1:{server.getsockname()[1]}/v1/chat/completions"
        assert [ask(direct(proxy.port), "POST", path) for _ in range(2)] == [(200, b"ok")] * 2


@pytest.mark.parametrize("prefix", ["/bili/http:/", "/bili/openai/http://"])
def test_prefixed_urls_may_lose_a_slash_or_name_a_protocol(proxy, far_end, prefix):
    assert ask(direct(proxy.port), "POST", f"{prefix}127.0.0.1:{far_end.plain.port}/odd")[0] == 200
    assert far_end.plain.seen[-1].path == "/odd"


@pytest.mark.parametrize("path", ["/bili/", "/bili/v1/messages", "/bili/file:///x", "/bili/http://h:99999/"])
def test_a_prefix_without_a_url_says_what_to_write(proxy, path):
    status, body = ask(direct(proxy.port), "POST", path)
    assert (status, b"whole URL" in body) == (400, True)


@pytest.mark.parametrize(
    ("no_proxy", "url", "proxied"),
    [
        ("", "https://api.example", True),
        ("", "http://localhost:11434", False),
        ("", "http://[::1]:11434", False),
        ("*", "https://api.example", False),
        ("a.test, .example", "https://api.example", False),
        ("*.EXAMPLE", "https://api.example", False),
        ("pi.example", "https://api.example", True),
        ("api.example:443", "https://api.example", False),
        ("api.example:8443", "https://api.example", True),
        ("192.0.2.0/24", "http://192.0.2.7:8000", False),
        ("192.0.2.0/24", "http://198.51.100.7:8000", True),
    ],
)
def test_no_proxy_is_obeyed(monkeypatch, no_proxy, url, proxied):
    monkeypatch.setenv("ALL_PROXY", "proxy.example:3128")
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert bool(Routes(load()).proxy_for(url)) == proxied


def test_a_flag_outranks_the_environment(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "socks5://ignored.example")
    routes = Routes(load(None, {"upstreamProxy": "http://flag.example:1"}))
    assert str(routes.proxy_for("https://api.example")) == "http://flag.example:1"


def test_socks_is_reported_by_name_unless_an_http_proxy_stands_beside_it(monkeypatch):
    monkeypatch.setenv("ALL_PROXY", "socks5://me:secret@proxy.example:1080")
    with pytest.raises(ConfigError, match="ALL_PROXY is a SOCKS proxy"):
        Routes(load())
    monkeypatch.setenv("HTTPS_PROXY", "http://proxy.example:3128")
    assert Routes(load()).describe() == "going out through http://proxy.example:3128"


def test_a_proxy_loop_is_reported_by_name(monkeypatch):
    port = free_port()
    monkeypatch.setenv("HTTPS_PROXY", f"http://localhost:{port}")
    result = subprocess.run([BILI, "start", "--port", str(port)], capture_output=True, text=True, timeout=30)
    assert result.returncode == 2
    assert result.stderr.startswith("bili: proxy loop: HTTPS_PROXY")


def test_a_taken_port_gets_one_clear_line(proxy):
    result = subprocess.run([BILI, "start", "--port", str(proxy.port)], env=proxy.env, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr == f"bili: port {proxy.port} is taken by bili's lane daemon; choose another with --port\n"


def test_a_restarted_daemon_keeps_its_port_and_ca():
    with Proxy() as proxy:
        before = proxy.url, proxy.ca.read_bytes()
        proxy.kill9()
        proxy.restart()
        assert (proxy.url, proxy.ca.read_bytes()) == before
        files = [path for path in proxy.home.rglob("*") if "billion-context" in path.parts]
        assert [path for path in files if path.stat().st_mode & 0o077] == []


def test_the_addon_works_in_plain_mitmdump(far_end, home, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", str(far_end.root))
    monkeypatch.setenv("HTTPS_PROXY", far_end.env["HTTPS_PROXY"])
    port, output = free_port(), home / "output"
    command = [SCRIPTS / "mitmdump", "-s", intercept.__file__, "--listen-host", "127.0.0.1", "-p", str(port)]
    with output.open("w") as sink, subprocess.Popen(command, stdout=sink, stderr=sink) as mitmdump:
        try:
            wait_for((home / ".mitmproxy/mitmproxy-dhparam.pem").exists)
            connection = tunnel(port, MODEL_HOST, 443, home / ".mitmproxy/mitmproxy-ca-cert.pem")
            assert ask(connection, "GET", "/v1/responses", {"Upgrade": "websocket"})[0] == 426
            # Only the relay decompresses, so a plain reply shows that the call went through it.
            assert json.loads(ask(connection, "POST", "/v1/messages?do=gzip")[1]) == {"ok": True}
            assert ask(connection, "GET", "/api/other")[0] == 200
            assert ask(tunnel(port, "localhost", far_end.secure.port, far_end.root), "GET", "/")[0] == 200
            assert "Traceback" not in output.read_text()
        finally:
            mitmdump.terminate()
