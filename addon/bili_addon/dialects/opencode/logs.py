"""opencode's logs: one SQLite database, with tables of sessions, their messages and the messages' parts.

A sub-agent is a session with a parent. A fork holds copies of its parent's messages, with new ids and the old times. A
rewind marks the session, and the messages are deleted only at the next prompt.
"""

import json
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

from bili_addon.dialects.logs import blocks
from bili_addon.dialects.logs.files import folder_from
from bili_addon.dialects.logs.providers import host_of
from bili_addon.dialects.logs.records import (
    Call,
    Compaction,
    Entry,
    Log,
    LoggedUsage,
    Message,
    Session,
    UnreadableLog,
    reading,
)
from bili_addon.fold.history import Json

_SESSIONS = """SELECT id, parent_id, directory, time_updated, revert,
    (SELECT count(*) || ' ' || coalesce(max(time_updated), 0) FROM message WHERE session_id = session.id) AS messages
    FROM session"""
_UNNAMED = ("New session - ", "Child session - ")
_MEDIA = ("data:image/", "data:application/pdf")


def find() -> Iterator[Log | UnreadableLog]:
    folder = folder_from("XDG_DATA_HOME", Path.home() / ".local/share") / "opencode"
    chosen = os.environ.get("OPENCODE_DB")
    files = [folder / chosen] if chosen else folder.glob("opencode*.db")  # each release channel has its own
    for file in filter(Path.is_file, files):
        try:
            with _opened(file, file) as db:
                logs = [_describe(file, row) for row in db.execute(_SESSIONS)]
        except UnreadableLog as error:
            yield error
        else:
            yield from logs


@contextmanager
def _opened(file: Path, name: object) -> Iterator[sqlite3.Connection]:
    """One consistent, read-only view of the database."""
    # Even a read-only connection would leave journal files behind where there are none, that is when nobody writes.
    mode = "mode=ro" if Path(f"{file}-wal").exists() else "immutable=1"
    with reading(name, sqlite3.Error), closing(sqlite3.connect(f"{file.absolute().as_uri()}?{mode}", uri=True)) as db:
        db.row_factory = sqlite3.Row
        db.execute("BEGIN")
        yield db


def _describe(file: Path, row: sqlite3.Row) -> Log:
    name = f"{file}, session {row['id']}"
    return Log(
        client="opencode",
        name=name,
        session=row["id"],
        folder=Path(row["directory"]),
        changed_at=row["time_updated"] / 1000,
        revision=f"{row['time_updated']} {row['messages']} {bool(row['revert'])}",
        read=partial(_read, file, row["id"], name),
        parent=row["parent_id"] or "",
    )


def _read(file: Path, session_id: str, name: str) -> Session:
    with _opened(file, name) as db:
        title, revert = db.execute("SELECT title, revert FROM session WHERE id = ?", (session_id,)).fetchone()
        session = Session("anthropic", title="" if title.startswith(_UNNAMED) else title)
        first_rewound = json.loads(revert)["messageID"] if revert else None
        rewound, automatic = False, True
        select = "SELECT id, data FROM message WHERE session_id = ? ORDER BY time_created, id"
        for message_id, data in db.execute(select, (session_id,)).fetchall():
            rows = db.execute("SELECT data FROM part WHERE message_id = ? ORDER BY id", (message_id,))
            message, parts = json.loads(data), [json.loads(row["data"]) for row in rows]
            session.family = session.family or str(message["time"]["created"])
            rewound = rewound or message_id == first_rewound
            call = _call(message)
            if request := next((part for part in parts if part["type"] == "compaction"), None):
                automatic = request.get("auto", True)
            elif rewound or (message.get("error") and not _reply_blocks(parts)):
                session.other_calls += filter(None, [call])
            elif message["role"] == "user":
                session.entries += _prompt(message, parts)
            elif message.get("summary"):
                summary = "\n".join(part["text"] for part in parts if part["type"] == "text")
                session.entries.append(Compaction(summary, automatic, call))
            else:
                session.entries += _reply(message, parts, call)
        return session


def _call(message: Json) -> Call | None:
    counts = message.get("tokens")
    if not counts or not (counts["input"] or counts["cache"]["read"] or counts["cache"]["write"]):
        return None
    output = counts["output"] + counts.get("reasoning", 0)
    tokens = LoggedUsage(counts["input"], counts["cache"]["read"], counts["cache"]["write"], output)
    model = message["modelID"]
    return Call(f"{message['time']['created']} {tokens}", model, host_of(message["providerID"], model), tokens)


def _prompt(message: Json, parts: list[Json]) -> Iterator[Message]:
    at = message["time"]["created"] / 1000
    for part in parts:
        if part["type"] == "text" and not part.get("ignored"):
            yield Message(at, blocks.message("user", [blocks.text(part["text"])]), bool(part.get("synthetic")))
        elif part["type"] == "file" and (shown := _media([part])):
            yield Message(at, blocks.message("user", shown))


def _reply(message: Json, parts: list[Json], call: Call | None) -> Iterator[Entry]:
    """A reply, and then the results of its calls, which opencode keeps in the same parts."""
    times = message["time"]
    ended = times.get("completed", times["created"]) / 1000
    if content := _reply_blocks(parts):
        yield Message(ended, blocks.message("assistant", content))
    if call:
        yield call
    ran = (part for part in parts if part["type"] == "tool" and part["state"]["status"] in ("completed", "error"))
    if results := [_result(part["callID"], part["state"]) for part in ran]:
        yield Message(ended, blocks.message("user", results))


def _reply_blocks(parts: list[Json]) -> list[Json]:
    content = []
    for part in parts:
        match part["type"]:
            case "text":
                content.append(blocks.text(part["text"]))
            case "reasoning":
                content.append(blocks.thinking(part["text"]))
            case "tool":
                content.append(blocks.call(part["callID"], part["tool"], part["state"].get("input", {})))
    return content


def _result(call_id: str, state: Json) -> Json:
    failed = state["status"] == "error"
    text = blocks.text(str(state["error" if failed else "output"]))
    return blocks.result(call_id, [text, *_media(state.get("attachments") or [])], failed)


def _media(files: list[Json]) -> list[Json]:
    """The images and PDFs among attached files. A text file's content comes as a text part of its own."""
    return [blocks.media(file["mime"], file["url"]) for file in files if file["url"].startswith(_MEDIA)]
