"""Keys go to the host that the client named, and nowhere else: into no file, report or page."""

import httpx2

from bili_addon.store import codec
from tests.folding.rig import SMALL, bili
from tests.mock import Call, Reply, summarise
from tests.mock.agents import AGENTS
from tests.proxy import Proxy, wait_for
from tests.reliability.raw import next_request
from tests.reliability.stored import opened

KEY = "Zq7marker"  # looks like no provider's key, so that no pattern for hiding keys can pass these tests
HEADERS = (
    *("authorization", "x-api-key", "api-key", "x-goog-api-key", "cookie", "chatgpt-account-id"),
    *("openai-organization", "x-amz-security-token", "cf-aig-authorization", "x-session-id", "user-agent"),
)
QUERY = "&".join(f"{name}={KEY}" for name in ("key", "api_key", "api-key", "access_token", "sig"))
PAGES = ("health", "status", "stats", "overview", "sessions", "cache-report?full", "")
PAGES_OF_A_SESSION = ("detail", "blocks", "view", f"search?q={KEY[:5]}")
QUOTING = (
    Reply(status=401, error=f"Incorrect key: {KEY}"),
    Reply("Half.", error_after=2, error=f"{KEY} is over its quota"),
    Reply(status=400, error=f"{KEY}: prompt is too long: 41000 tokens > 40000 maximum"),
)


def with_keys(request):
    path = request.path + ("&" if "?" in request.path else "?") + QUERY
    return request._replace(path=path, headers=request.headers | dict.fromkeys(HEADERS, f"Bearer {KEY}"))


def converse_with_keys(rig):
    rig.lines, rig.agent.headers = 250, dict.fromkeys(HEADERS, f"Bearer {KEY}")
    rig.work_until_folded()
    rig.summary, request, model = lambda prompt: QUOTING[0], with_keys(next_request(rig)), rig.provider.model
    for reply in (Reply(calls=[Call("acp_status")]), *QUOTING):
        rig.provider.model = lambda prompt, reply=reply: reply
        request.send(rig.url)
    rig.provider.model = model
    assert request._replace(body="{").send(rig.url).status_code == 400
    assert request._replace(path=f"/v1/unknown?{QUERY}").send(rig.url).status_code == 404
    asked = len(rig.summaries)
    wait_for(lambda: rig.step() and len(rig.summaries) > asked)
    rig.summary = summarise
    return request


def everything_shown(proxy):
    sessions = [session["id"] for session in proxy.get("stats")["sessions"]]
    assert len(sessions) == len(AGENTS)
    with httpx2.Client(headers={"x-bili-secret": proxy.secret}, trust_env=False) as browser:
        for page in (*PAGES, *(f"sessions/{name}/{page}" for name in sessions for page in PAGES_OF_A_SESSION)):
            yield browser.get(f"{proxy.url}/__bili/{page}").raise_for_status().text
    yield bili(proxy, "export", "--full", "--jsonl", sessions[-1])
    yield bili(proxy, "status", "--json")


def everything_stored(proxy):
    with opened(proxy) as db:
        for table, column in (("turns", "data"), ("blocks", "data"), ("texts", "data"), ("states", "meter")):
            yield from (str(codec.unpack(row[0])) for row in db.execute(f"SELECT {column} FROM {table}"))
    yield from (file.read_text("latin-1") for file in proxy.home.rglob("*") if file.is_file())


def test_no_key_is_stored_logged_or_shown_and_every_file_is_private(rig_for):
    with Proxy(SMALL | {"debug": True}) as proxy:
        rigs = [rig_for(protocol, proxy, refusals=True) for protocol in AGENTS]
        requests = [converse_with_keys(rig) for rig in rigs]
        assert all(summary.headers["cookie"].endswith(KEY) for rig in rigs for summary in rig.summaries)
        # Speaking TLS to a plain server fails before any reply.
        unreachable = requests[0].send(rigs[0].url.replace("/bili/http:", "/bili/https:"))
        assert unreachable.status_code == 502
        texts = [unreachable.text, *everything_shown(proxy), *everything_stored(proxy), proxy.output]
        assert [text[:200] for text in texts if KEY.lower() in text.lower()] == []
        files = [file for folder in (proxy.data, proxy.log.parent) for file in (folder, *folder.rglob("*"))]
        assert [file for file in files if file.stat().st_mode & 0o077] == []


def test_summaries_and_window_probes_go_only_to_the_host_that_the_client_named(rig_for):
    rig = rig_for("chat", model="a-model-of-no-known-window")
    with Proxy(SMALL, env={"HTTP_PROXY": rig.provider.proxy_url}) as proxy:  # where every name leads to the mock
        agent = AGENTS["chat"](f"{proxy.url}/bili/http://localhost.test/team", tools=rig.output, model=rig.agent.model)
        agent.tell("Work.")
        rig.lines = 250
        rig.work_until_folded(agent=agent)
    assert rig.provider.others
    assert all(request.startswith("GET localhost.test/team/") for request in rig.provider.others)
    called = {(prompt.headers["host"], prompt.path) for prompt in rig.provider.prompts}
    assert called == {("localhost.test", "/team/v1/chat/completions")}
