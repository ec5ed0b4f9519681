"""pi's logs: a file of JSON lines for each session.

Entries form a tree by `id` and `parentId`, and the last one in the file is where the session stands. A fork's file
begins with a copy of its parent's entries.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from bili_addon.dialects.logs import blocks
from bili_addon.dialects.logs.files import Lines, folder_from, line_to, logs_in, seconds, stamp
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

_NOT_SENT_AGAIN = ("error", "aborted")  # pi leaves a reply that stopped so out of its later requests


def find() -> Iterator[Log | UnreadableLog]:
    home = folder_from("PI_CODING_AGENT_DIR", Path.home() / ".pi/agent")
    default = home / "sessions"
    chosen = [folder_from("PI_CODING_AGENT_SESSION_DIR", default), *_configured(home), *_configured(Path(".pi"))]
    files = [*default.glob("*/*.jsonl"), *(file for folder in chosen for file in folder.glob("*.jsonl"))]
    return logs_in({file.resolve() for file in files}, lambda record: record.get("type") == "session", _describe)


def _configured(folder: Path) -> list[Path]:
    """The folder for sessions that the settings in `folder` name, if they do."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return [Path(json.loads((folder / "settings.json").read_bytes())["sessionDir"]).expanduser()]
    return []


def _describe(file: Path, header: Json) -> Log:
    return Log(
        client="pi",
        session=header["id"],
        folder=Path(header["cwd"]),
        read=partial(_read, file),
        forked_at=seconds(header["timestamp"]) if header.get("parentSession") else 0,
        **stamp(file),
    )


def _read(file: Path) -> Session:
    with reading(file):
        lines = Lines(file)
        records = _by_id(lines)
        line = line_to(next(reversed(records), None), {name: record["parentId"] for name, record in records.items()})
        session = Session("anthropic", damaged_lines=lines.damaged)
        session.family = f"{line[0]} {records[line[0]]['timestamp']}" if line else ""
        provider = model = ""
        for name in line:
            record = records.pop(name)
            message = record.get("message") or {}
            provider, model = message.get("provider", provider), message.get("model", model)
            _note_settings(session, record)
            call = _call(record, provider, model)
            entries = list(_entries(record, call))
            session.entries += entries
            if call and not entries:
                session.other_calls.append(call)
        session.other_calls += filter(None, (_call(record, provider, model) for record in records.values()))
        return session


def _by_id(lines: Lines) -> dict[str, Json]:
    """The entries. In the first version of the format they have no ids, and simply follow each other."""
    records: dict[str, Json] = {}
    for number, record in enumerate(lines):
        if record["type"] != "session":
            record.setdefault("parentId", next(reversed(records), None))
            records[record.setdefault("id", str(number))] = record
    return records


def _note_settings(session: Session, record: Json) -> None:
    """Take in the session's name, and the tools that it declares."""
    if record["type"] == "session_info":
        session.title = record.get("name") or ""
    for tool in (record.get("message") or {}).get("toolsAdded", ()):
        definition = {"name": tool["name"], "description": tool["description"], "input_schema": tool["parameters"]}
        session.tools = [*(other for other in session.tools if other["name"] != tool["name"]), definition]


def _call(record: Json, provider: str, model: str) -> Call | None:
    """The call that an entry bills: a reply, a summary or a warm-up of the cache."""
    holder = record.get("message") or record
    usage = holder.get("usage")
    if not usage or not (usage["input"] or usage["cacheRead"] or usage["cacheWrite"]):
        return None
    model = holder.get("model", model)
    tokens = LoggedUsage(
        usage["input"], usage["cacheRead"], usage["cacheWrite"], usage["output"], usage.get("cacheWrite1h", 0)
    )
    return Call(
        f"{record['id']} {record['timestamp']}", model, host_of(holder.get("provider", provider), model), tokens
    )


def _entries(record: Json, call: Call | None) -> Iterator[Entry]:
    """What an entry adds to the conversation. Most kinds add nothing."""
    at, message = seconds(record["timestamp"]), record.get("message") or {}
    match record["type"], message.get("role"):
        case "message", "user":
            yield Message(at, blocks.message("user", _content(message)))
        case "message", "assistant" if message.get("stopReason") not in _NOT_SENT_AGAIN:
            yield Message(at, blocks.message("assistant", _content(message)))
            if call:
                yield call
        case "message", "toolResult":
            result = blocks.result(message["toolCallId"], _content(message), bool(message.get("isError")))
            yield Message(at, blocks.message("user", [result]))
        case "message", "bashExecution" if not message.get("excludeFromContext"):
            yield _injected(at, [blocks.text(f"The user ran `{message['command']}`\n{message['output']}")])
        case ("message", "custom" | "hookMessage") | ("custom_message", _):
            yield _injected(at, _content(message or record))
        case "compaction", _:
            yield Compaction(record["summary"], automatic=True, call=call)


def _injected(at: float, content: list[Json]) -> Message:
    return Message(at, blocks.message("user", content), injected=True)


def _content(message: Json) -> list[Json]:
    content = message["content"]
    return [blocks.text(content)] if isinstance(content, str) else [_block(block) for block in content]


def _block(block: Json) -> Json:
    match block["type"]:
        case "toolCall":
            return blocks.call(block["id"], block["name"], block["arguments"])
        case "image":
            return blocks.media(block["mimeType"], block["data"])
    return block  # text and thinking are spelled alike
