"""Codex's logs, which it calls rollouts: a file of JSON lines for each thread, holding Responses items and events.

A sub-agent's file begins with a copy of its parent's items. A fork's does too in early versions; in later ones it names
the file that it continues, and the place. A rewind is such a file under the same thread id, or an event.
"""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import chain, takewhile
from pathlib import Path

from bili_addon.dialects import ANY_CLIENT
from bili_addon.dialects.logs.files import Lines, folder_from, logs_in, seconds, stamp
from bili_addon.dialects.logs.providers import host_of
from bili_addon.dialects.logs.records import (
    Call,
    Compaction,
    Log,
    LoggedUsage,
    Message,
    Session,
    UnreadableLog,
    reading,
)
from bili_addon.fold.history import Json

_ID_LENGTH = 36  # of the UUID that ends a file's name
_NOT_SENT = ("ghost_snapshot", "other")
_INSTRUCTIONS = "# AGENTS.md instructions"


def find() -> Iterator[Log | UnreadableLog]:
    home = folder_from("CODEX_HOME", Path.home() / ".codex")
    folders, patterns = ("sessions", "archived_sessions"), ("rollout-*.jsonl.zst", "rollout-*.jsonl")
    found = (file for folder in folders for pattern in patterns for file in (home / folder).rglob(pattern))
    files = {file.name.partition(".jsonl")[0][-_ID_LENGTH:]: file for file in found}
    newest: dict[str, Log] = {}
    for log in logs_in(files.values(), _is_header, partial(_describe, files)):
        if isinstance(log, UnreadableLog):
            yield log
        else:
            newest[log.session] = max(log, newest.get(log.session, log), key=lambda each: each.changed_at)
    yield from newest.values()


def _is_header(record: Json) -> bool:
    return record.get("type") == "session_meta"


def _describe(files: Mapping[str, Path], file: Path, header: Json) -> Log:
    meta = header["payload"]
    return Log(
        client="codex",
        session=meta["id"],
        folder=Path(meta["cwd"]),
        read=partial(_read, _pieces(files, file, meta)),
        parent=_parent(meta),
        **stamp(file),
    )


def _parent(meta: Json) -> str:
    source = meta.get("source")
    agent = source.get("subagent") if isinstance(source, dict) else None
    spawn = agent.get("thread_spawn", {}) if isinstance(agent, dict) else {}
    return str(meta.get("parent_thread_id") or spawn.get("parent_thread_id") or "")


def _pieces(files: Mapping[str, Path], file: Path, meta: Json) -> dict[Path, int | None]:
    """The files that hold a thread, oldest first, each with the ordinal at which the thread leaves it."""
    pieces: dict[Path, int | None] = {file: None}
    while (base := meta.get("history_base")) and (earlier := files.get(base["thread_id"])) and earlier not in pieces:
        pieces[earlier] = base["end_ordinal_exclusive"]
        meta = next(filter(_is_header, Lines(earlier)), {}).get("payload", {})
    return dict(reversed(pieces.items()))


def _read(pieces: Mapping[Path, int | None]) -> Session:
    files = [(Lines(file), end) for file, end in pieces.items()]
    thread = _Thread()
    with reading(list(pieces)[-1]):
        for record in chain.from_iterable(_before(lines, end) for lines, end in files):
            thread.add(record)
    thread.session.damaged_lines = sum(lines.damaged for lines, _ in files)
    return thread.session


def _before(lines: Lines, end: int | None) -> Iterator[Json]:
    return takewhile(lambda record: end is None or record.get("ordinal", 0) < end, lines)


class _Thread:
    """Builds a session from a thread's records, in their order."""

    def __init__(self) -> None:
        self.session = Session("responses")
        self._provider = self._model = ""
        self._prompts: list[int] = []  # where in the entries each of the user's turns begins
        self._has_usage_records = False  # which later versions write beside the events that count tokens
        self._counted: set[str] = set()

    def add(self, record: Json) -> None:
        payload = record.get("payload") or {}
        match record.get("type"), payload.get("type"):
            case "session_meta", _:
                self._provider = self._provider or payload.get("model_provider") or "openai"
                # A copied history brings its own header, and a continued one comes first.
                self.session.family = payload["id"] if not self.session.entries else self.session.family
            case "turn_context", _:
                self._model = payload.get("model") or self._model
            case "response_item", _:
                self._add_item(payload, seconds(record["timestamp"]))
            case "token_usage_record", _:
                self._has_usage_records = True
                name = f"{self.session.family} {payload.get('response_id') or record['timestamp']}"
                self._add_call(name, payload.get("model") or self._model, payload["usage"])
            case "event_msg", "token_count" if payload.get("info"):
                self._add_count(payload["info"])
            case "event_msg", "thread_rolled_back":
                self._roll_back(payload["num_turns"])
            case "event_msg", "thread_settings_applied":
                self._provider = payload["thread_settings"].get("model_provider_id") or self._provider
            case "compacted", _:
                self._add_compaction(payload)

    def _add_item(self, item: Json, at: float) -> None:
        if item["type"] == "additional_tools":
            self.session.tools = item["tools"]
        elif item["type"] not in _NOT_SENT and item.get("role") not in ("developer", "system"):
            is_users = item.get("role") == "user"
            is_prompt = is_users and any(map(_is_typed, item["content"]))
            if is_prompt:
                self._prompts.append(len(self.session.entries))
            self.session.entries.append(Message(at, item, injected=is_users and not is_prompt))

    def _add_count(self, info: Json) -> None:
        """The event is repeated without a new call, so the running total tells the calls apart."""
        self.session.window = info.get("model_context_window") or self.session.window
        if not self._has_usage_records:
            name = f"{self.session.family} {info['total_token_usage']['total_tokens']}"
            self._add_call(name, self._model, info["last_token_usage"])

    def _add_call(self, name: str, model: str, usage: Json) -> None:
        if name in self._counted or not usage["input_tokens"]:
            return
        self._counted.add(name)
        cached, written = usage.get("cached_input_tokens") or 0, usage.get("cache_write_input_tokens") or 0
        tokens = LoggedUsage(max(usage["input_tokens"] - cached - written, 0), cached, written, usage["output_tokens"])
        self.session.entries.append(Call(name, model, host_of(self._provider, model), tokens))

    def _add_compaction(self, payload: Json) -> None:
        entries, response = self.session.entries, payload.get("compaction_response_id")
        last = entries[-1] if entries else None
        call = last if isinstance(last, Call) and response and last.id.endswith(response) else None
        if call:
            entries.pop()
        entries.append(Compaction(payload.get("message") or "", automatic=True, call=call))

    def _roll_back(self, turns: int) -> None:
        """Take back the user's last so many turns. Their calls were paid for all the same."""
        if turns > 0 and (starts := self._prompts[-turns:]):
            rewound = self.session.entries[starts[0] :]
            self.session.other_calls += [entry for entry in rewound if isinstance(entry, Call)]
            del self.session.entries[starts[0] :], self._prompts[-turns:]


def _is_typed(content: Json) -> bool:
    """Whether a part of a user message comes from the user, and is not context that Codex adds."""
    if "text" not in content:
        return True
    return bool(ANY_CLIENT.own_words(content["text"])) and not content["text"].startswith(_INSTRUCTIONS)
