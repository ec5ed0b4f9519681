"""The scripted model. It knows its lines, but can answer the last question only from what a search returns."""

import json
import re
from collections.abc import Callable

from bili_addon.fold.history import Json
from bili_addon.wire.parts import blocks_of
from bili_launcher.demo import story

_RANGE = re.compile(r"^([mb]\d+)–([mb]\d+)", re.MULTILINE)
_SEARCH_ID = "toolu_search"


class Storyteller:
    """Answers each request with the story's next step, a summary, or a search for the detail."""

    def __init__(self, on_step: Callable[[], None]) -> None:
        self.steps = story.steps()
        self.had_lost_the_detail = False
        self.found = ""  # what its search returned
        self._on_step = on_step
        self._taken = self._summarised = 0

    def __call__(self, request: Json) -> list[Json]:
        newest = blocks_of(request["messages"][-1]["content"])
        last = (blocks_of(newest[-1].get("content")) or newest)[-1]  # the instruction may end a tool's result
        instruction, asked, ranges = str(last.get("text", "")).partition("Compressible ranges")
        if asked:
            return [self._summary(instruction, ranges)]
        if result := next((block for block in newest if block.get("tool_use_id") == _SEARCH_ID), None):
            self.found = "\n".join(block["text"] for block in blocks_of(result["content"]))
            snapshot = re.search(r"snapshot (\S+)", self.found)
            return [_text(f"It was restored from {snapshot[1]}." if snapshot else "I could not find it.")]
        self._taken += 1
        self._on_step()
        if self._taken <= len(self.steps):
            step = self.steps[self._taken - 1]
            return [_text(step.prose), _call(f"toolu_{self._taken}", step.tool, step.arguments)]
        if self._taken == len(self.steps) + 1:
            self.had_lost_the_detail = story.DETAIL not in json.dumps(request)
            return [_text("Every module now works in integer cents, and all the tests pass.")]
        return [_call(_SEARCH_ID, "search_context", {"query": story.QUERY})]

    def _summary(self, instruction: str, ranges: str) -> Json:
        """The call to `compress` that answers a request for a summary."""
        done = [step.conclusion for step in self.steps[: self._taken] if step.conclusion]
        fresh = "\n".join(f"- {line}" for line in done[self._summarised :]) or "- No module was finished."
        earlier = f"The first {self._summarised - 1} modules use cents, and their tests pass."
        content = [
            {"startId": first, "endId": last, "summary": fresh if first.startswith("m") else earlier}
            for first, last in _RANGE.findall(ranges)
        ]
        self._summarised = len(done)
        checkpoint = f"Done: {len(done) - 1} modules, each verified by its own tests.\nRemaining: those with floats."
        arguments = {"content": content, "checkpoint": checkpoint, "rules": [story.RULE]}
        if began := re.search(rf'(m\d+) "{re.escape(story.NEXT_TASK[:40])}', instruction):
            outcome = f"{story.FIRST_TASKS_MODULES} customer-facing modules now use cents, and their tests pass."
            arguments |= {"taskBegan": began[1], "finished": outcome}
        return _call(f"toolu_summary_{self._taken}", "compress", arguments)


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _call(call_id: str, tool: str, arguments: Json) -> Json:
    return {"type": "tool_use", "id": call_id, "name": tool, "input": arguments}
