"""Writing logs as the clients do, so that one story can be told in all four formats.

The forms are those that the real clients write in tests/clients/test_logs.py, cut down to the fields that matter.
"""

import itertools
import json
import sqlite3
import time
import uuid
from contextlib import closing
from datetime import UTC, datetime

from tests.mock import Usage

LONG_AGO = datetime(2026, 3, 14, 12, tzinfo=UTC).timestamp()


class Writer:
    """A session of one client. Each method appends to its log at once."""

    model = "claude-sonnet-4-5"

    def __init__(self, home, project, parent=None, at=LONG_AGO):
        """With `at=None` each entry has the real time. With `parent`, this is a sub-agent of that session."""
        self.home, self.project, self.parent, self.at = home, project, parent, at
        self.id, self._context, self._cached = str(uuid.uuid4()), 12_000, 0
        self.begin()

    def say(self, text):
        self._context += len(text) // 3
        self.write_prompt(text)
        return self

    def run(self, command, output, usage=None, text="", call_id=None):
        """The model runs a command. Unless `usage` is given, the call hits the cache."""
        call = (call_id or f"call_{uuid.uuid4().hex}", "bash", {"command": command})
        self.write_reply(text, call, output, usage or self._usage(len(output) // 3))
        return self

    def answer(self, text, usage=None):
        self.write_reply(text, None, None, usage or self._usage(0))
        return self

    def compact(self, summary):
        self._context, self._cached = 12_000 + len(summary) // 3, 12_000
        self.write_compaction(summary)
        return self

    def now(self):
        if self.at is None:
            return time.time()
        self.at += 5
        return self.at

    def timestamp(self):
        return datetime.fromtimestamp(self.now(), UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def append(self, record):
        self.file.parent.mkdir(parents=True, exist_ok=True)
        with self.file.open("a") as file:
            file.write(json.dumps(record) + "\n")

    def _usage(self, result_tokens):
        usage = Usage(self._context, self._cached, self._context - self._cached, 40)
        self._cached, self._context = self._context, self._context + 40 + result_tokens
        return usage

    def _copy(self):
        fork = type(self)(self.home, self.project, at=self.at)
        fork._context, fork._cached = self._context, self._cached
        return fork


class Claude(Writer):
    name = "claude"

    def begin(self):
        folder = self.home / ".claude/projects/project"
        self.file = folder / (f"{self.parent.id}/subagents/agent-a{self.id}" if self.parent else self.id)
        self.file, self.leaf, self._before_prompt = self.file.with_suffix(".jsonl"), None, None
        self.append({"type": "api-request-route", "provider": "anthropic"})

    def node(self, kind, **fields):
        parent, self.leaf = self.leaf, str(uuid.uuid4())
        session = {"sessionId": (self.parent or self).id, "isSidechain": bool(self.parent), "cwd": str(self.project)}
        self.append(
            {"type": kind, "uuid": self.leaf, "parentUuid": parent, "timestamp": self.timestamp()} | session | fields
        )

    def write_prompt(self, text):
        self._before_prompt = self.leaf
        self.node("user", message={"role": "user", "content": text})

    def write_reply(self, text, call, output, usage):
        counts = {"input_tokens": usage.input - usage.cached - usage.written, "output_tokens": usage.output}
        counts |= {"cache_read_input_tokens": usage.cached, "cache_creation_input_tokens": usage.written}
        reply = {"id": f"msg_{uuid.uuid4().hex}", "model": self.model, "usage": counts, "stop_reason": "end_turn"}
        if text:
            self.node("assistant", message=reply | {"content": [{"type": "text", "text": text}]})
        if call:
            use = {"type": "tool_use", "id": call[0], "name": call[1], "input": call[2]}
            self.node("assistant", message=reply | {"content": [use]})
            self.node("user", message={"content": [{"type": "tool_result", "tool_use_id": call[0], "content": output}]})

    def write_compaction(self, summary, trigger="auto"):
        mark = {"subtype": "compact_boundary", "compactMetadata": {"trigger": trigger}}
        self.node("system", parentUuid=None, logicalParentUuid=self.leaf, **mark)
        self.node("user", message={"content": summary}, isCompactSummary=True)

    def rewind(self):
        """Take back the last prompt and all that followed it."""
        self.leaf = self._before_prompt
        return self

    def fork(self):
        fork = self._copy()
        fork.file.write_text(self.file.read_text().replace(self.id, fork.id))
        fork.leaf = self.leaf
        return fork


class Codex(Writer):
    name, model = "codex", "gpt-5.2"

    def begin(self, **meta):
        self.file = self.home / f".codex/sessions/2026/03/14/rollout-2026-03-14T12-00-00-{self.id}.jsonl"
        self.file.unlink(missing_ok=True)
        self._ordinals, self._total = itertools.count(meta.get("history_base", {}).get("end_ordinal_exclusive", 0)), 0
        meta |= {"parent_thread_id": self.parent.id} if self.parent else {}
        self.record("session_meta", id=self.id, cwd=str(self.project), model_provider="openai", **meta)
        self.record("turn_context", model=self.model)

    def record(self, kind, **payload):
        self.append({"timestamp": self.timestamp(), "ordinal": next(self._ordinals), "type": kind, "payload": payload})

    def write_prompt(self, text):
        self.record("response_item", type="message", role="user", content=[{"type": "input_text", "text": text}])

    def write_reply(self, text, call, output, usage):
        if text:
            self.record(
                "response_item", type="message", role="assistant", content=[{"type": "output_text", "text": text}]
            )
        if call:
            self.record(
                "response_item", type="function_call", call_id=call[0], name=call[1], arguments=json.dumps(call[2])
            )
            self.record("response_item", type="function_call_output", call_id=call[0], output=output)
        self._total += usage.input + usage.output
        last = {"input_tokens": usage.input, "cached_input_tokens": usage.cached, "output_tokens": usage.output}
        info = {"total_token_usage": {"total_tokens": self._total}, "last_token_usage": last}
        for _ in range(2):  # it is repeated whenever the rate limits change
            self.record("event_msg", type="token_count", info=info)

    def write_compaction(self, summary):
        self.record("compacted", message=summary)

    def rewind(self):
        self.record("event_msg", type="thread_rolled_back", num_turns=1)
        return self

    def fork(self):
        fork = self._copy()
        fork.begin(history_base={"thread_id": self.id, "end_ordinal_exclusive": next(self._ordinals)})
        fork._total = self._total
        return fork


class Pi(Writer):
    name = "pi"

    def begin(self, **header):
        self.file, self.leaf, self._before_prompt = (
            self.home / f".pi/agent/sessions/project/{self.id}.jsonl",
            None,
            None,
        )
        self.file.unlink(missing_ok=True)
        self.append(
            {"type": "session", "id": self.id, "cwd": str(self.project), "timestamp": self.timestamp()} | header
        )

    def node(self, kind="message", **fields):
        parent, self.leaf = self.leaf, uuid.uuid4().hex[:8]
        self.append({"type": kind, "id": self.leaf, "parentId": parent, "timestamp": self.timestamp()} | fields)

    def write_prompt(self, text):
        self._before_prompt = self.leaf
        self.node(message={"role": "user", "content": text})

    def write_reply(self, text, call, output, usage):
        content = [{"type": "text", "text": text}] * bool(text)
        content += [{"type": "toolCall", "id": call[0], "name": call[1], "arguments": call[2]}] if call else []
        counts = {"input": usage.input - usage.cached - usage.written, "output": usage.output}
        counts |= {"cacheRead": usage.cached, "cacheWrite": usage.written}
        self.node(
            message={
                "role": "assistant",
                "content": content,
                "provider": "anthropic",
                "model": self.model,
                "usage": counts,
            }
        )
        if call:
            self.node(
                message={"role": "toolResult", "toolCallId": call[0], "content": [{"type": "text", "text": output}]}
            )

    def write_compaction(self, summary):
        self.node("compaction", summary=summary)

    rewind = Claude.rewind

    def fork(self):
        fork = self._copy()
        fork.begin(parentSession=str(self.file))
        for line in self.file.read_text().splitlines()[1:]:
            fork.append(json.loads(line))
        fork.leaf = self.leaf
        return fork


class Opencode(Writer):
    name = "opencode"
    SCHEMA = """PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
        CREATE TABLE IF NOT EXISTS session (id, parent_id, directory, title, revert, time_updated);
        CREATE TABLE IF NOT EXISTS message (id, session_id, time_created, time_updated, data);
        CREATE TABLE IF NOT EXISTS part (id INTEGER PRIMARY KEY, message_id, data);"""

    def begin(self):
        self.file = self.home / ".local/share/opencode/opencode.db"
        self.file.parent.mkdir(parents=True, exist_ok=True)
        row = (self.id, self.parent and self.parent.id, str(self.project), "New session - 2026")
        self.execute("INSERT INTO session VALUES (?, ?, ?, ?, NULL, 0)", row)

    def execute(self, sql, row):
        with closing(sqlite3.connect(self.file, isolation_level=None)) as db:
            db.executescript(self.SCHEMA)
            return db.execute(sql, row).fetchall()

    def message(self, parts, **fields):
        name, at = uuid.uuid4().hex, int(self.now() * 1000)
        data = {"time": {"created": at}} | fields
        self.execute("INSERT INTO message VALUES (?, ?, ?, ?, ?)", (name, self.id, at, at, json.dumps(data)))
        for part in parts:
            self.execute("INSERT INTO part VALUES (NULL, ?, ?)", (name, json.dumps(part)))
        self.execute("UPDATE session SET time_updated = ? WHERE id = ?", (at, self.id))
        return name

    def write_prompt(self, text):
        rewound = """DELETE FROM message WHERE session_id = :id AND time_created >= (SELECT time_created FROM message
            WHERE id = (SELECT json_extract(revert, '$.messageID') FROM session WHERE id = :id))"""
        self.execute(rewound, {"id": self.id})
        self.execute("UPDATE session SET revert = NULL WHERE id = ?", (self.id,))
        self._prompt = self.message([{"type": "text", "text": text}], role="user")

    def write_reply(self, text, call, output, usage, **fields):
        parts = [{"type": "text", "text": text}] * bool(text)
        if call:
            state = {"status": "completed", "input": call[2], "output": output}
            parts.append({"type": "tool", "callID": call[0], "tool": call[1], "state": state})
        counts = {"input": usage.input - usage.cached - usage.written, "output": usage.output}
        counts["cache"] = {"read": usage.cached, "write": usage.written}
        self.message(parts, role="assistant", providerID="anthropic", modelID=self.model, tokens=counts, **fields)

    def write_compaction(self, summary):
        self.message([{"type": "compaction", "auto": True}], role="user")
        self.write_reply(summary, None, None, Usage(), summary=True)

    def rewind(self):
        self.execute("UPDATE session SET revert = ? WHERE id = ?", (json.dumps({"messageID": self._prompt}), self.id))
        return self

    def fork(self):
        fork = self._copy()
        messages = """INSERT INTO message SELECT id || :copy, :copy, time_created, time_updated, data
            FROM message WHERE session_id = :original"""
        self.execute(messages, {"copy": fork.id, "original": self.id})
        parts = """INSERT INTO part SELECT NULL, message_id || :copy, data FROM part
            WHERE message_id IN (SELECT id FROM message WHERE session_id = :original) ORDER BY id"""
        self.execute(parts, {"copy": fork.id, "original": self.id})
        return fork


WRITERS = [Claude, Codex, Opencode, Pi]
