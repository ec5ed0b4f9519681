"""Claude Code's logs: a file of JSON lines for each session, and one for each of its sub-agents.

Records form a tree by `uuid` and `parentUuid`, in which a rewind starts a branch. Each block of a reply is a record of
its own, and the results of parallel calls hang beside the line, not on it. A fork's file begins with a copy of its
parent's records.
"""

from collections import defaultdict
from collections.abc import Iterator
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

_NOT_A_MODEL = "<synthetic>"  # marks a reply that the client made up, such as an error message


def find() -> Iterator[Log | UnreadableLog]:
    projects = folder_from("CLAUDE_CONFIG_DIR", Path.home() / ".claude") / "projects"
    files = [*projects.glob("*/*.jsonl"), *projects.glob("*/*/subagents/**/agent-*.jsonl")]
    return logs_in(files, lambda record: "cwd" in record and "uuid" in record, _describe)


def _describe(file: Path, first: Json) -> Log:
    is_agent = file.name.startswith("agent-")
    # A resumed session may begin with records that carry an earlier id.
    session = first["sessionId"] if is_agent else file.stem
    return Log(
        client="claude",
        session=session,
        folder=Path(first["cwd"]),
        read=partial(_read, file, is_agent),
        agent=file.stem.removeprefix("agent-") if is_agent else "",
        parent=session if is_agent else "",
        **stamp(file),
    )


def _read(file: Path, is_agent: bool) -> Session:
    with reading(file):
        lines, tree = Lines(file), _Tree(is_agent)
        for record in lines:
            tree.add(record)
        tree.session.damaged_lines = lines.damaged
        return tree.finished()


class _Tree:
    """The records of one file, from which the line to the newest message is taken."""

    def __init__(self, is_agent: bool) -> None:
        self.session = Session("anthropic")
        self._is_agent = is_agent
        self._parents: dict[str, str | None] = {}
        self._records: dict[str, Json] = {}  # only those that the model saw, and the marks of compactions
        self._replies: dict[str, list[Json]] = defaultdict(list)  # the records of each, by its id
        self._results: dict[str, Json] = {}  # records, by the id of the call
        self._calls: dict[str, Call] = {}  # by the id of the reply
        self._route = ""
        self._named_by_user = False

    def add(self, record: Json) -> None:
        match record.get("type"):
            case "api-request-route":
                self._route = record["provider"]
            case "api-request-shape":
                self.session.tools = record["shape"].get("tools") or self.session.tools
            case "custom-title":
                self.session.title, self._named_by_user = record["customTitle"], True
            case "ai-title" if not self._named_by_user:
                self.session.title = record.get("aiTitle", "")
            case _ if "uuid" in record and record["uuid"] not in self._parents:
                self._add_node(record)

    def _add_node(self, record: Json) -> None:
        kind, uuid = record["type"], record["uuid"]
        if kind == "assistant":
            if record["message"].get("model") == _NOT_A_MODEL:
                kind = "error"
            elif record["message"].get("usage"):
                self._calls[_reply_id(record)] = self._call(record)  # the last record has the fullest count
        if record.get("isSidechain") and not self._is_agent:  # early versions kept sub-agents in the same file
            return
        self._parents[uuid] = self._parent(record)
        record.pop("toolUseResult", None)  # a second copy of the result, often most of the file
        if kind == "assistant":
            self._replies[_reply_id(record)].append(record)
        elif kind == "user":
            self._results |= {block["tool_use_id"]: record for block in _blocks(record, "tool_result")}
        if kind in ("user", "assistant") or _is_compaction(record) or _queued_prompt(record):
            self._records[uuid] = record

    def _parent(self, record: Json) -> str | None:
        """Only a user's message can begin anew. Other records lose their parent when some versions resume."""
        parent: str | None = record.get("parentUuid") or record.get("logicalParentUuid")
        if parent or record["type"] == "user":
            return parent
        return next(reversed(self._parents), None)

    def _call(self, record: Json) -> Call:
        message = record["message"]
        usage, model = message["usage"], message["model"]
        tokens = LoggedUsage(
            fresh=usage.get("input_tokens") or 0,
            cached=usage.get("cache_read_input_tokens") or 0,
            written=usage.get("cache_creation_input_tokens") or 0,
            output=usage.get("output_tokens") or 0,
            written_for_an_hour=(usage.get("cache_creation") or {}).get("ephemeral_1h_input_tokens") or 0,
        )
        # Versions that log no route still log the request id, which only Anthropic's own API gives in this form.
        by_request_id = "anthropic" if str(record.get("requestId")).startswith("req_0") else ""
        provider = host_of(self._route or by_request_id, model)
        first_record = next(iter(self._replies.get(_reply_id(record), ())), record)
        return Call(first_record["uuid"], model, provider, tokens, output_is_final=bool(message.get("stop_reason")))

    def finished(self) -> Session:
        line = line_to(next(reversed(self._records), None), self._parents)
        records = [self._records[uuid] for uuid in line if uuid in self._records]
        told: set[str] = set()
        for record in records:
            if record["uuid"] not in told:
                self.session.entries += self._entries(record, told)
        self.session.family = line[0] if line else ""
        self.session.other_calls = list(self._calls.values())
        return self.session

    def _entries(self, record: Json, told: set[str]) -> Iterator[Entry]:
        """What a record on the line stands for. A reply brings all its records and results, and adds them to `told`."""
        if record["type"] == "assistant":
            reply = self._replies[_reply_id(record)]
            called = [block["id"] for piece in reply for block in _blocks(piece, "tool_use")]
            results = {self._results[call]["uuid"]: self._results[call] for call in called if call in self._results}
            told.update(results, (piece["uuid"] for piece in reply))
            yield from map(_message, reply)
            if call := self._calls.pop(_reply_id(record), None):
                yield call
            yield from map(_message, results.values())
        elif _is_compaction(record):
            yield Compaction("", automatic=(record.get("compactMetadata") or {}).get("trigger") != "manual")
        elif record.get("isCompactSummary"):
            entries = self.session.entries
            mark = entries.pop() if entries and isinstance(entries[-1], Compaction) else None
            summary = "\n".join(block["text"] for block in _blocks(record, "text"))
            yield Compaction(summary, automatic=not isinstance(mark, Compaction) or mark.automatic)
        elif prompt := _queued_prompt(record):
            yield Message(seconds(record["timestamp"]), {"role": "user", "content": prompt})
        else:
            yield _message(record)


def _reply_id(record: Json) -> str:
    return str(record["message"].get("id") or record["uuid"])


def _blocks(record: Json, kind: str) -> list[Json]:
    content = record["message"]["content"]
    every = [blocks.text(content)] if isinstance(content, str) else content
    return [block for block in every if block["type"] == kind]


def _message(record: Json) -> Message:
    body = {"role": record["type"], "content": record["message"]["content"]}
    return Message(seconds(record["timestamp"]), body, injected=bool(record.get("isMeta")))


def _is_compaction(record: Json) -> bool:
    return record.get("subtype") == "compact_boundary"


def _queued_prompt(record: Json) -> str | list[Json] | None:
    """What the user typed while the model was working."""
    attachment = record.get("attachment") or {}
    is_typed = attachment.get("type") == "queued_command" and attachment.get("commandMode", "prompt") == "prompt"
    return attachment.get("prompt") if is_typed else None
