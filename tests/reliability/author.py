"""Seeded replies, tool results and summaries, good and bad. Each bears a marker that tells whose it is."""

import itertools
import random
import re
from dataclasses import replace

from tests.folding.rig import OUR_TOOLS, bulk
from tests.mock import Call, Reply, deaf, summarise
from tests.mock.agents import Failure, Image

MARKER = re.compile(r"mk[0-9a-f]{8}x\d+z")  # unique to one message
FAULTS = (
    *({"status": 429}, {"status": 529}),
    *({"error_after": 3}, {"cut_after": 3}, {"cut_after": 0}, {"reset_after": 3}),
)
TOO_LARGE = ({"status": 400, "error": "prompt is too long: 41000 tokens > 40000 maximum"}, {"status": 413})
BAD_ARGUMENTS = ('{"blockId": "m0', "[]", {"blockId": "b999"}, {"content": "none"}, {"query": '" OR *'}, {})


class Author:
    def __init__(self, name, seed):
        self._name, self._numbers = name[:8], itertools.count()
        # Summaries are asked for at moments that vary, so they must not draw on the conversation's numbers.
        self.chance, self._summary_chance = random.Random(seed), random.Random(f"summaries {seed}")

    def summary(self, prompt):
        chance = self._summary_chance
        if not prompt.ranges or chance.random() < 0.08:
            return deaf(prompt)
        good = summarise(prompt)
        for entry in good.calls[0].arguments["content"]:
            entry["summary"] += gist(prompt)
        bad = (
            replace(good, **chance.choice(FAULTS[1:])),
            replace(good, stop="max_tokens"),
            replace(good, calls=[Call("compress", chance.choice(BAD_ARGUMENTS))]),
            replace(good, calls=[*good.calls, Call("bash", {"command": "never run"})]),
        )
        return chance.choice(bad) if chance.random() < 0.25 else replace(good, delay=chance.choice((0, 0, 0.1)))

    def reply(self):
        chance = self.chance
        file = f"src/file{chance.randrange(4)}.py"
        kinds = (
            lambda: Call("bash", {"command": f"run {self.marker()}"}),
            lambda: Call("read", {"path": file}),
            lambda: Call("write", {"path": file, "content": f"# {self.marker()}\n{bulk(chance.random(), 20)}"}),
            lambda: Call("todowrite", {"todos": [{"text": self.marker()}]}),
        )
        calls = [make() for make in chance.choices(kinds, (8, 3, 2, 1), k=chance.choice((1, 1, 1, 2, 3)))]
        return Reply(chance.choice(("", f"Next is {self.marker()}.")), f"Thought {next(self._numbers)}.", calls)

    def result(self, call):
        chance, marked = self.chance, f"marker {self.marker()} 结果 é🙂"
        if call.name != "bash":
            return f"{marked}\n{bulk(chance.random(), 50)}" if call.name == "read" else "Saved."
        kinds = (
            lambda: f"{marked}\n{bulk(chance.random(), chance.randint(10, 260))}",
            lambda: f"{marked}\n{bulk(chance.random(), 2500)}",
            lambda: f"\x1b[31m{marked}\x1b[0m\r\n\x00 trailing space \n",
            lambda: bulk("the same again"),
            lambda: Failure(f"error: {marked}"),
            lambda: Image(chance.randint(50, 400), 200),
        )
        return chance.choices(kinds, (30, 1, 2, 2, 2, 2))[0]()

    def look(self):
        text = self.chance.choice(("", f"Let me look, for {self.marker()}."))
        calls = [self.our_call() for _ in range(self.chance.choice((1, 1, 2)))]
        return Reply(text, f"Look {next(self._numbers)}.", calls)

    def our_call(self):
        chance = self.chance
        return chance.choice(
            (
                Call("search_context", {"query": "marker"}),
                Call("search_context", {"query": f"mk{self._name}"}),
                Call("decompress", {"blockId": f"m{chance.randint(1, chance.choice((9, 60, 300))):05}"}),
                Call("decompress", {"blockId": f"b{chance.randint(1, 3)}", "pattern": "mk"}),
                Call(chance.choice(OUR_TOOLS), chance.choice(BAD_ARGUMENTS)),
            )
        )

    def marker(self):
        return f"mk{self._name}x{next(self._numbers)}z"


def gist(prompt):
    """A summary quotes what it covers, so that it gives itself away on the wrong branch."""
    return "Saw " + " ".join(MARKER.findall("\n".join(item.text for item in prompt.results))[-3:])
