"""A session that is both logged and served by the proxy is stored once, in whichever order the two see it."""

import itertools
import time

import pytest

from bili_addon import paths
from tests.logs.conftest import data, stored
from tests.logs.writers import Claude, Pi
from tests.mock import Call, Provider, Reply
from tests.mock.agents import AGENTS
from tests.proxy import Proxy, wait_for


@pytest.fixture(scope="module")
def proxy():
    with Proxy() as proxy:
        yield proxy


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    """The proxy looks up a calling process's folder only once."""
    folder = tmp_path_factory.mktemp("project").resolve()
    (folder / ".git").mkdir()
    return folder


class Session:
    """An agent that logs what it does. Each exchange is a prompt, a command, its output and an answer."""

    numbers = itertools.count()

    def __init__(self, log, provider, proxy):
        self.log, self.provider, self.proxy, self.said = log, provider, proxy, []
        self.history = []

    def exchange(self, through_bili):
        number = next(self.numbers)
        url = f"{self.proxy.url}/bili/{self.provider.url}" if through_bili else self.provider.url
        session = self.log.id if self.log.name == "claude" else None
        agent = AGENTS["anthropic"](url, tools=lambda _: f"output {number}", session=session, model=self.log.model)
        agent.history = self.history
        self.log.say(f"Task {number}.")
        agent.tell(f"Task {number}.")
        [call] = agent.step().calls
        self.log.run(call.parsed["command"], f"output {number}", call_id=call.id)
        answer = agent.step().text
        time.sleep(0.002)  # logs keep milliseconds
        self.log.answer(answer)
        self.said += [f"Task {number}.", f"bash\ncommand: do Task {number}.", f"output {number}", answer]
        if through_bili:
            wait_for(lambda: any(line[-1:] == [answer] for _, line in stored()))

    def compact(self):
        self.log.compact("A summary.")
        self.history = []

    def lines(self):
        """Those of the stored conversations that hold something of this one, the newest first."""
        return [line for _, line in stored() if set(line) & set(self.said)]


def model(prompt):
    last = next(item for item in prompt.news if item.kind == "result" or item.text.startswith("Task"))
    if last.kind == "result":
        return Reply(f"It gave {last.text}.")
    return Reply(calls=[Call("bash", {"command": f"do {last.text}"})])


@pytest.fixture(params=[Claude, Pi], ids=["with an id", "with no id"])
def session(request, proxy, home, shared_project, monkeypatch):
    monkeypatch.chdir(shared_project)
    monkeypatch.setattr(paths, "store_file", lambda: proxy.data / "bili.db")
    with Provider(model) as provider:
        yield Session(request.param(home, shared_project, at=None), provider, proxy)


def test_what_the_proxy_has_seen_is_not_imported(session):
    session.exchange(through_bili=True)
    session.exchange(through_bili=True)
    assert data("import").items() >= {"imported": 0, "unchanged": 1, "turns": 0}.items()
    assert session.lines() == [session.said]


def test_what_followed_without_the_proxy_is_added(session):
    session.exchange(through_bili=True)
    for _ in range(2):
        session.exchange(through_bili=False)
        assert data("import").items() >= {"imported": 0, "extended": 1, "turns": 2}.items()
        assert session.lines() == [session.said]
    session.exchange(through_bili=True)
    assert data("import")["turns"] == 0
    assert session.lines() == [session.said]


def test_an_imported_session_that_is_resumed_is_stored_once(session):
    session.exchange(through_bili=False)
    data("import")
    session.exchange(through_bili=True)
    if session.log.name == "pi":  # with no id, only the log can tell that the two are one
        data("import")
    assert session.lines() == [session.said]


def test_what_was_compacted_before_the_proxy_came_is_added(session):
    session.exchange(through_bili=False)
    session.exchange(through_bili=False)
    session.compact()
    session.exchange(through_bili=True)
    data("import")
    served, earlier = session.lines()
    assert served == session.said[8:]
    assert earlier[:8] == session.said[:8]
    session.exchange(through_bili=True)
    assert data("import")["turns"] == 0


def test_a_fork_that_the_proxy_has_not_seen_shares_its_parents_turns(session):
    session.exchange(through_bili=True)
    session.exchange(through_bili=True)
    session.log.fork().say("Another way.").answer("Taken.")
    report = data("import")
    assert (report["imported"], report["turns"]) == (1, 2)
    assert session.lines() == [[*session.said, "Another way.", "Taken."], session.said]
