"""A conversation as a list of steps, and reading one from a recorded trace."""

import json
from dataclasses import dataclass, field

import zstandard

from tests.mock import Call
from tests.mock.prompt import count_tokens

OLD_TEXT_KEYS = ("old", "old_string", "oldString", "oldText", "old_str")
SHORTEST_QUOTE = 16


@dataclass
class Step:
    """One model call: what the user said before it, the reply, and what its tool calls gave."""

    said: list[str] = field(default_factory=list)
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    results: list[str] = field(default_factory=list)
    pause: float = 0  # seconds since the step before
    quotes: list[str] = field(default_factory=list)  # earlier lines that an edit in this step repeats
    reread: "Step | None" = None  # brings those lines back into view

    @property
    def tokens(self):
        return count_tokens("".join([*self.said, self.text, *(call.text for call in self.calls), *self.results]))


def reading(path, text):
    return Step(calls=[Call("read", {"path": path})], results=[text])


def read_trace(path):
    """JSON Lines of `user`, `assistant` and `result` records, plain or in a .zst file."""
    steps, said, seen, clock = [], [], [], 0
    with (zstandard.open if path.suffix == ".zst" else open)(path, "rt", encoding="utf-8") as lines:
        records = [json.loads(line) for line in lines if line.strip()]
    for record in records:
        if record["kind"] == "user" and record["text"].strip():
            said.append(record["text"])
        elif record["kind"] == "result":
            steps[-1].results.append(record["text"] or "(no output)")
            seen.append(record["text"])
        elif record["kind"] == "assistant":
            calls = [Call(call["name"], call["arguments"]) for call in record["calls"]]
            if not said and not (steps and steps[-1].calls):
                said = ["Go on."]
            now = record.get("t") or clock
            step = Step(said, record["text"].strip() or ("" if calls else "Done."), calls, pause=now - clock)
            _find_quotes(step, seen)
            seen += [text for call in calls for _, text in _strings(call)]
            steps.append(step)
            said, clock = [], now
    if not steps:
        raise ValueError("it holds no model call")
    return steps


def _find_quotes(step, seen):
    for call in step.calls:
        strings = _strings(call)
        lines = [line.strip() for key, text in strings if key in OLD_TEXT_KEYS for line in text.splitlines()]
        longest = max(lines, key=len, default="")
        if len(longest) >= SHORTEST_QUOTE and (source := next((s for s in reversed(seen) if longest in s), None)):
            step.quotes = [line for line in lines if len(line) >= SHORTEST_QUOTE and line in source]
            step.reread = reading(next((text for key, text in strings if "path" in key.lower()), "file"), source)
            return


def _strings(call):
    """The arguments that are text, at any depth, with their names."""
    pairs = []
    json.loads(call.text, object_pairs_hook=pairs.extend)
    return [(key, value) for key, value in pairs if isinstance(value, str)]
