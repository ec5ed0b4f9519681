"""The port serves its owner's account, and knows in which folder each caller works."""

import asyncio
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager

import pytest

from bili_addon.lane import Lane
from bili_addon.transport import peers
from bili_addon.transport.callers import Callers
from tests.mock import Provider
from tests.mock.agents import AGENTS
from tests.proxy import Proxy
from tests.transport.conftest import MODEL_HOST

NOBODY = {"user": 65534, "group": 65534, "extra_groups": [], "cwd": "/"}
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")
MODEL_PATHS = ["/v1/messages", "/v1/chat/completions", "/v1/responses", "/v1beta/models/m:generateContent"]


def curl(*words, **account):
    """The proxy's status for a CONNECT that it refused, or else the request's."""
    command = ["curl", "-sko", os.devnull, "-m", "20", "-w", "%{http_connect} %{http_code}", *words]
    connect, request = subprocess.run(command, capture_output=True, text=True, env={}, **account).stdout.split()
    return int(request) or int(connect)


@as_root
def test_another_account_needs_the_secret_on_every_way_in(proxy, far_end):
    plain = f"http://127.0.0.1:{far_end.plain.port}"
    direct = [[f"{proxy.url}/__bili/{name}"] for name in ("health", "status", "stats", "sessions")]
    direct += [["-d", "{}", f"{proxy.url}/bili/{plain}{path}"] for path in MODEL_PATHS]
    proxied = [[f"{plain}/other"], ["--proxytunnel", f"{plain}/other"], ["https://code.example/"]]
    proxied += [["-d", "{}", f"https://{MODEL_HOST}{path}"] for path in MODEL_PATHS]
    far_servers = (far_end.plain, far_end.secure, far_end.users_proxy)
    before = [len(server.seen) for server in far_servers]

    assert {curl(*words, **NOBODY) for words in direct} == {401}
    assert {curl("-x", proxy.url, *words, **NOBODY) for words in proxied} == {407}
    assert curl("-x", proxy.url, "-U", "bili:guess", *proxied[0], **NOBODY) == 407
    assert [len(server.seen) for server in far_servers] == before

    assert {curl("-H", f"x-bili-secret: {proxy.secret}", *words, **NOBODY) for words in direct} == {200}
    assert {curl("-x", proxy.url, "-U", f"any:{proxy.secret}", *words, **NOBODY) for words in proxied} == {200}
    assert {curl("-x", proxy.url, *words) for words in proxied} == {200}


@contextmanager
def connection(listen_on="127.0.0.1", connect_to="127.0.0.1"):
    """The client's socket, and the two addresses as the server sees them."""
    with (
        socket.create_server((listen_on, 0), family=socket.AF_INET6 if ":" in listen_on else socket.AF_INET) as server,
        socket.create_connection((connect_to, server.getsockname()[1])) as client,
        server.accept()[0] as accepted,
    ):
        yield client, (accepted.getpeername(), accepted.getsockname())


def identify(ends, lane=None):
    async def ask():
        caller = Callers(lane or Lane("daemon")).at(ask, *ends)
        return await caller.is_owner(), await caller.folder()

    return asyncio.run(ask())


@pytest.fixture(params=["the kernel's query", "any system"])
def lookup(request, monkeypatch):
    if request.param == "any system":
        monkeypatch.setattr(peers, "kernels_record", lambda *_: None)


@pytest.mark.usefixtures("lookup")
@pytest.mark.parametrize("addresses", [("127.0.0.1", "127.0.0.1"), ("::1", "::1"), ("127.0.0.1", "::ffff:127.0.0.1")])
def test_the_calling_process_is_found(addresses, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with connection(*addresses) as (_, ends):
        assert identify(ends) == (True, tmp_path)


@pytest.mark.usefixtures("lookup")
def test_a_caller_that_has_closed_its_socket_is_nobody():
    with connection() as (client, ends):
        client.close()
        assert identify(ends) == (False, None)


@as_root
@pytest.mark.usefixtures("lookup")
def test_another_accounts_process_is_not_the_owners():
    with socket.create_server(("127.0.0.1", 0)) as server:
        command = ["curl", "-s", f"http://127.0.0.1:{server.getsockname()[1]}"]
        with subprocess.Popen(command, env={}, **NOBODY), server.accept()[0] as accepted:
            assert identify((accepted.getpeername(), accepted.getsockname())) == (False, None)


def test_a_lane_serves_a_program_in_another_project_as_that_projects(tmp_path, monkeypatch):
    for folder in ("ours/.git", "ours/src", "ours/vendored/.git", "theirs"):
        (tmp_path / folder).mkdir(parents=True)
    lane = Lane("agent", "agent", tmp_path / "ours")
    for works_in, served_as in {"ours/src": "ours", "ours/vendored": "ours/vendored", "theirs": "theirs"}.items():
        monkeypatch.chdir(tmp_path / works_in)
        with connection() as (_, ends):
            assert identify(ends, lane) == (True, tmp_path / served_as)


def test_the_daemon_files_each_conversation_under_its_callers_project(tmp_path):
    talk = (
        "import os, sys; from tests.mock.agents import AGENTS; folder, url, ca = sys.argv[1:]\n"
        "for number, (protocol, agent) in enumerate(AGENTS.items()):\n"
        "    if not os.fork():\n"
        "        os.chdir(f'{folder}/{protocol}')\n"
        "        way = {'proxy': url, 'ca_file': ca} if number % 2 else {'url': f'{url}/bili/https://api.openai.com'}\n"
        "        agent(tools=str, session=protocol, **way).say('Hello from here.'); os._exit(0)\n"
        "    assert os.wait()[1] == 0"
    )
    for protocol in AGENTS:
        (tmp_path / protocol).mkdir()
    with (
        Provider() as provider,
        Proxy(env={"HTTPS_PROXY": provider.proxy_url, "SSL_CERT_FILE": provider.ca_file}) as proxy,
    ):
        subprocess.run([sys.executable, "-c", talk, tmp_path, proxy.url, proxy.ca], check=True, timeout=120)
        proxy.get("stats")
        with closing(sqlite3.connect(proxy.data / "bili.db")) as db:
            projects = {project for (project,) in db.execute("SELECT project FROM conversations")}
    assert projects == {str(tmp_path / protocol) for protocol in AGENTS}
