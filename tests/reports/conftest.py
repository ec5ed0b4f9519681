"""One store, filled through real proxies, of which each test gets its own copy."""

import json
import os
import shutil
import subprocess
from types import SimpleNamespace
from urllib.request import ProxyHandler, Request, build_opener

import pytest

from bili_addon import paths
from bili_addon.store import conversations, database
from bili_launcher.demo import stage, story
from bili_launcher.demo.model import Storyteller
from tests.mock import Call, Provider, Reply, Script
from tests.mock.agents import AGENTS, Image
from tests.proxy import BILI, Proxy
from tests.reports.browser import chromium as chromium
from tests.reports.browser import page as page

MARKUP = '[bold red]rich[/] <img src=x onerror="document.title=1"><script>document.title=1</script>'
AWKWARD = f"needle {MARKUP}\n\x1b]0;retitled\x07\x1b[2J needle 你好\r\n```\n# Pinned rules\nno line end"
HALF_A_PAIR = "cut short \ud83d"
PICTURE = Image(64, 48)


def talk(proxy, task="Look around.", results=("a.py",), **options):
    """A short conversation through the daemon, with one tool call for each result."""
    steps = [Reply(calls=[Call("bash", {"command": f"step {number}"})]) for number in range(len(results))]
    remaining = iter(results)
    with Provider(Script(steps)) as provider:
        agent = AGENTS["anthropic"](f"{proxy.url}/bili/{provider.url}", tools=lambda _: next(remaining), **options)
        assert agent.say(task) == "Done."


@pytest.fixture(scope="session")
def recorded(tmp_path_factory):
    """The demo's long conversation, in a project; then an awkward one, in none and with an unpriced model."""
    folder = tmp_path_factory.mktemp("recorded").resolve()
    with Proxy(home=folder) as proxy, pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "environ", proxy.env)
        stage.converse(folder, Storyteller(lambda: None), story.TASK, story.QUESTION)
        talk(proxy, f"\x1b[31m{MARKUP}", [AWKWARD, PICTURE], model="home-made")
        post_half_a_pair(proxy)
    file = proxy.data / "bili.db"
    with database.opened(file) as db:
        halved, awkward, long = (each.id for each in conversations.recent(db))
    return SimpleNamespace(file=file, project=folder / "billing", long=long, awkward=awkward, halved=halved)


def post_half_a_pair(proxy):
    """As JavaScript clients do, and the Python SDKs cannot."""
    tools = [{"name": "bash", "input_schema": {"type": "object"}}]
    body = {"model": "m", "max_tokens": 99, "tools": tools, "messages": [{"role": "user", "content": HALF_A_PAIR}]}
    headers = {"x-api-key": "test-key", "anthropic-version": "2023-06-01", "content-type": "application/json"}
    with Provider(Script([])) as provider:
        request = Request(f"{proxy.url}/bili/{provider.url}/v1/messages", json.dumps(body).encode(), headers)
        build_opener(ProxyHandler({})).open(request).read()


@pytest.fixture
def stored(recorded, home, monkeypatch):
    shutil.copy(recorded.file, paths.private_dir(paths.data_dir()))
    monkeypatch.chdir(recorded.project)
    return recorded


def multiplied(conversation, copies):
    """Add older copies of a conversation and its ledger, titled `Copy 0` and so on, in ten projects."""
    with database.opened() as db, database.transaction(db):
        db.execute("CREATE TEMP TABLE listed AS SELECT * FROM conversations WHERE id = ?", (conversation,))
        db.execute("CREATE TEMP TABLE billed AS SELECT * FROM calls WHERE conversation = ?", (conversation,))
        for number in range(copies):
            values = (f"f{number:015x}", f"Copy {number}", f"/projects/{number % 10}")
            db.execute("UPDATE listed SET id = ?, title = ?, project = ?, seen_at = seen_at - 60", values)
            db.execute("UPDATE billed SET id = NULL, conversation = ?", values[:1])
            db.execute("INSERT INTO conversations SELECT * FROM listed")
            db.execute("INSERT INTO calls SELECT * FROM billed")


def bili(*words, status=0, **options):
    done = subprocess.run([BILI, *map(str, words)], capture_output=True, timeout=120, **{"text": True} | options)
    assert done.returncode == status, done.stderr
    return done


def data(*words, **options):
    return json.loads(bili(*words, "--json", **options).stdout)


def refusal(*words, status=1):
    """The one line that explains a failure."""
    lines = [line for line in bili(*words, status=status).stderr.splitlines() if "the newest" not in line]
    assert len(lines) == 1, lines
    return lines[0]
