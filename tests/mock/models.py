"""Scripted models."""

import itertools
import re
from dataclasses import replace

from tests.mock.content import canonical
from tests.mock.prompt import new_call_id
from tests.mock.reply import Call, Reply

SUMMARY = "Scripted summary"
HANDOVER = re.compile(r"Go on from step (\d+) of the script")


def summarise(prompt):
    """Answer a summary request as it asks, with one summary for each range."""
    content = [
        {"startId": first, "endId": last, "summary": f"{SUMMARY} of {first} to {last}. " + "The work went well. " * 12}
        for first, last in prompt.ranges
    ]
    arguments = {"content": content, "checkpoint": f"Scripted checkpoint after {prompt.ranges[-1][1]}."}
    return Reply(thinking="A summary is wanted.", calls=[Call("compress", arguments)])


def deaf(prompt):
    """Answer a summary request as a model that ignores it."""
    return Reply("I would rather go on with the task.")


def in_turn(*replies):
    """A model that gives these replies in order, whatever it is asked, and then repeats the last."""
    queue = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda prompt: next(queue)


def asks_for_compaction(prompt):
    return prompt.items[-1].kind == "compaction_trigger"


class Script:
    """A model that takes one step a call, and answers summary, title and compaction requests on the side.

    `steps` is a list of replies and of callables `(prompt) -> Reply`, after which it says "Done.", or it is a function
    `(number, prompt) -> Reply`. The step taken is the one after the newest call or text of its own that is in view, so
    folds, retries, forks and parallel conversations all work. A hidden round is a step like any other. Calls are known
    by their ids, but a step with only a text is known by that text: vary it if the test goes back in the history.

    `summary` answers the proxy's summary requests. `compaction` tells a client's own, which gets the script's place,
    in the form that `handover` gives.
    """

    def __init__(self, steps, summary=summarise, compaction=asks_for_compaction, handover="{}"):
        self.steps, self.summary, self.compaction, self.handover = steps, summary, compaction, handover
        self.taken = []  # (number, prompt) of each step, which leaves out the requests on the side
        self._numbers, self._ids = {}, itertools.count(1)

    @property
    def prompts(self):
        return [prompt for _, prompt in self.taken]

    def __call__(self, prompt):
        if prompt.ranges:
            return self.summary(prompt)
        if self.compaction(prompt):
            return Reply(self.handover.format(f"Go on from step {self.taken[-1][0] + 1} of the script."))
        if not prompt.tools and re.search(r"\btitle\b", prompt.text, re.IGNORECASE):
            return Reply("A scripted title")
        number = self._place(prompt)
        self.taken.append((number, prompt))
        reply = self._step(number, prompt)
        calls = [replace(call, id=call.id or new_call_id(prompt, next(self._ids))) for call in reply.calls]
        for key in (reply.text, *(key for call in calls for key in _keys(call))):
            self._numbers[key] = number
        return replace(reply, calls=calls)

    def _step(self, number, prompt):
        if callable(self.steps):
            return self.steps(number, prompt)
        step = self.steps[number] if number < len(self.steps) else Reply("Done.")
        return step(prompt) if callable(step) else step

    def _place(self, prompt):
        for item in reversed(prompt.items):
            if item.role == "assistant" and item.kind in ("call", "text") and item.text:
                keys = _keys(Call(item.name, item.text, item.call_id)) if item.kind == "call" else [item.text]
                for key in keys:
                    if key in self._numbers:
                        return self._numbers[key] + 1
            if item.kind in ("text", "compaction") and (handover := HANDOVER.search(item.text)):
                return int(handover[1])
        return 0


def _keys(call):
    """Some providers and clients replace a call's id, and some clients tidy its arguments."""
    return [("id", call.id), (call.name, canonical(call.parsed or call.text))]
