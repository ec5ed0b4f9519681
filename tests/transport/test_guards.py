"""What the proxy refuses. Forbidden addresses are only ever given to code that cannot connect."""

import asyncio
import base64
import socket
from unittest.mock import AsyncMock, Mock

import pytest
from aiohttp.test_utils import make_mocked_request
from multidict import CIMultiDict

from bili_addon import paths
from bili_addon.activity import MAX_KEYS, Activity
from bili_addon.config import load
from bili_addon.lane import Lane
from bili_addon.secret import install_secret
from bili_addon.service import Service
from bili_addon.transport import tunnel as tunnels
from bili_addon.transport.call import Call
from bili_addon.transport.guard import Forbidden, Guard
from bili_addon.transport.upstream import UpstreamError
from bili_addon.web.access import Access
from tests.transport.conftest import direct, tunnel
from tests.transport.test_network import ask


@pytest.mark.parametrize(
    "host", ["169.254.0.7", "2851995655", "0xa9fe0007", "fe80::7", "::ffff:169.254.0.7", "Metadata.Google.Internal."]
)
def test_link_local_addresses_are_refused_in_every_spelling(host):
    with pytest.raises(Forbidden, match="link-local"):
        Guard().check(host, 80)


@pytest.mark.parametrize("host", ["localhost", "a.localhost", "127.0.0.1", "127.9", "::1", "0.0.0.0"])
def test_the_proxy_itself_is_refused_but_not_its_neighbours(host):
    guard = Guard()
    guard.own_ports.add(8787)
    guard.check(host, 11434)
    with pytest.raises(Forbidden, match="itself"):
        guard.check(host, 8787)


def test_a_name_that_resolves_to_link_local_is_refused_before_connecting(monkeypatch):
    attempts = []

    def connect(_, address):
        attempts.append(address)
        raise OSError("this test makes no connection")

    resolved = [(socket.AF_INET, socket.SOCK_STREAM, 6, "", ("169.254.0.7", 80))]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: resolved)
    monkeypatch.setattr(socket.socket, "connect", connect)

    async def try_both():
        service = Service(load(), Lane("test"))
        with pytest.raises(UpstreamError, match="link-local") as refusal:
            async with service.upstream.send(Call("GET", "http://inside.example/", CIMultiDict(), b"", False)):
                pass
        assert refusal.value.status == 403
        with pytest.raises(Forbidden):
            await tunnels.dial("inside.example", 80, None, service.guard, service.tls)
        await service.upstream.close()

    asyncio.run(try_both())
    assert attempts == []


def test_the_endpoints_cannot_be_reached_through_the_proxy(proxy, far_end):
    for url in (f"{proxy.url}/__bili/health", f"http://127.0.0.1:{far_end.plain.port}/%5F_bili/health"):
        assert ask(direct(proxy.port), "GET", url)[0] == 403
        assert ask(direct(proxy.port), "GET", f"/bili/{url}")[0] == 403
    with pytest.raises(OSError, match="403"):
        tunnel(proxy.port, "localhost", proxy.port).connect()


def test_the_listener_applies_the_access_rule(proxy):
    assert ask(direct(proxy.port), "GET", "/__bili/health")[0] == 200
    assert ask(direct(proxy.port), "GET", "/__bili/health", {"Host": "rebound.example"})[0] == 403


OWNER = Mock(lane=Lane("daemon"), on=lambda _: Mock(is_owner=AsyncMock(return_value=True)))
SECRET = {"x-bili-secret": "s3"}
CALL = "/bili/https://api.example/v1/messages"


@pytest.mark.parametrize(
    ("bound", "path", "headers", "status"),
    [
        ("127.0.0.1", CALL, {"Sec-Fetch-Mode": "cors"}, None),
        ("127.0.0.1", CALL, {"Sec-Fetch-Site": "cross-site"}, 403),
        ("127.0.0.1", CALL, {"Origin": "http://localhost:8787"}, 403),
        ("127.0.0.1", CALL, {"Host": "rebound.example:8787"}, 403),
        ("127.0.0.1", "/__bili/stats", {"Host": "[::1]:8787"}, None),
        ("127.0.0.1", "/__bili/stats", {"Origin": "https://site.example"}, 403),
        ("127.0.0.1", "/__bili/sessions", {}, 401),
        ("127.0.0.1", "/__bili/sessions", {"x-bili-secret": "é"}, 401),
        ("127.0.0.1", "/__bili/sessions", {**SECRET, "Origin": "http://localhost:8787"}, None),
        ("127.0.0.1", "/__bili/sessions", {**SECRET, "Origin": "http://localhost:3000"}, 403),
        ("0.0.0.0", "/__bili/health", {}, 401),
        ("0.0.0.0", CALL, {}, 401),
        ("0.0.0.0", CALL, {**SECRET, "Host": "box.example:8787"}, None),
    ],
)
def test_access_for_the_owner(bound, path, headers, status):
    request = make_mocked_request("GET", path, {"Host": "localhost:8787", **headers})
    refusal = asyncio.run(Access(bound, "s3", OWNER).refusal(request))
    assert (refusal and refusal[0]) == status


def test_beyond_loopback_the_secret_is_the_proxys_password():
    def admits(field):
        return asyncio.run(Access("0.0.0.0", "s3", OWNER).admits_proxy_client(field, None))

    assert admits(" Basic " + base64.b64encode(b"any:s3").decode())
    assert not any(map(admits, ["", "Basic é", "Basic " + base64.b64encode(b"s3:no").decode()]))


def test_an_emptied_secret_is_replaced():
    paths.private_dir(paths.data_dir())
    paths.secret_file().write_text("\n")
    assert len(install_secret()) > 32


def test_the_secret_is_not_sent_upstream(proxy, far_end):
    ask(direct(proxy.port), "POST", f"/bili/http://127.0.0.1:{far_end.plain.port}/", {"x-bili-secret": proxy.secret})
    assert "x-bili-secret" not in far_end.plain.seen[-1].headers


def test_counters_stay_small():
    activity = Activity()
    for number in range(5000):
        activity.tunnelled(f"host{number}.example")
    assert (len(activity.tunnels), activity.tunnels.total()) == (MAX_KEYS + 1, 5000)
