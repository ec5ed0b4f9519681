import json

import pytest
from click.testing import CliRunner

from bili_addon.store import answers, conversations, database, states
from bili_addon.store.originals import Originals
from bili_launcher.cli import group
from tests.logs.writers import WRITERS

CLIENTS_VARIABLES = (
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "OPENCODE_DB",
    "PI_CODING_AGENT_DIR",
    "PI_CODING_AGENT_SESSION_DIR",
)


@pytest.fixture(autouse=True)
def project(home, monkeypatch):
    """The folder that commands run in. No variable leads to the real user's logs."""
    for name in CLIENTS_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    folder = home.resolve() / "project"
    (folder / ".git").mkdir(parents=True)
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture(params=WRITERS, ids=lambda writer: writer.name)
def writer(request):
    return request.param


@pytest.fixture
def log(writer, home, project):
    """A session of each client's, with one exchange."""
    return writer(home, project).say("Find the leak.").run("grep open", "pool.py: walrus").answer("It is in pool.py.")


def bili(*words):
    done = CliRunner().invoke(group, [str(word) for word in words], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


def data(*words):
    return json.loads(bili(*words, "--json").stdout)


def stored(file=None):
    """Each conversation, the newest first, with the texts of its line and of its last answer."""
    with database.opened(file) as db:
        found = []
        for conversation in conversations.recent(db):
            tip = states.latest(db, conversation.id).tip
            parts = [part for turn in Originals(db, tip).turns() for part in turn.parts]
            texts = [part.content for part in parts if part.numbered] + [answers.load(db, conversation.id, tip)]
            refs = [part.ref for part in parts if part.numbered]
            assert refs == sorted(set(refs))
            found.append((conversation, [text for text in texts if text]))
        return found


def files_under(folder):
    return {file: (file.stat().st_mtime_ns, file.read_bytes()) for file in folder.rglob("*") if file.is_file()}
