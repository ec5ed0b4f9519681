"""The task: two files of made-up part numbers to read, and later a question about one of their lines."""

import random
from dataclasses import dataclass
from pathlib import Path
from typing import Self

FILES, LINES_IN_EACH = 2, 400  # A fold would keep smaller files in view, as ones that the model may be about to edit.
ADJECTIVES = ("brass", "steel", "nylon", "copper", "carbon", "rubber", "glass", "zinc", "oak", "ceramic")
NOUNS = ("hinge", "valve", "washer", "spring", "pulley", "gasket", "bracket", "spindle", "clamp", "bearing")

COST = (
    "about 8 model calls and 200K input tokens, most of them read from the cache: at list prices, about $0.30 on a "
    "model that costs $3 a million input tokens"
)
MAX_SPEND = "800K"

# The history is too short for a fold to keep its usual recent turns, and recall is to be the model's own doing.
SETTINGS = {
    "compress.preserveRecentMessages": 1,
    "compress.preserveRecentTokens": 0,
    "compress.autoRecall": False,
}


@dataclass(frozen=True)
class Task:
    """The answer is one line in hundreds and new on each run, so neither a summary nor a guess will have it."""

    files: dict[str, str]  # their texts, by name
    crate: str
    answer: str  # that crate's serial number

    @classmethod
    def make(cls) -> Self:
        """A new task."""
        serials = {f"crate_{number:03}": f"{random.getrandbits(40):010x}" for number in range(FILES * LINES_IN_EACH)}
        lines = [
            f"{crate} holds {random.choice(ADJECTIVES)} {random.choice(NOUNS)}s, serial {serial}\n"
            for crate, serial in serials.items()
        ]
        files = {f"stock-{n + 1}.txt": "".join(lines[n * LINES_IN_EACH :][:LINES_IN_EACH]) for n in range(FILES)}
        crate = "crate_037"  # near the top, in case the client cuts a long result
        return cls(files, crate, serials[crate])

    def write_files(self, folder: Path) -> None:
        """Put the files where the client will work."""
        for name, text in self.files.items():
            (folder / name).write_text(text, "utf-8")

    def remove_files(self, folder: Path) -> None:
        """Take them away, so that only recall can answer the question."""
        for name in self.files:
            (folder / name).unlink(missing_ok=True)

    @property
    def reading(self) -> str:
        """The first prompt, which makes a history with tool calls and results."""
        return (
            f"Read the files {', '.join(self.files)} in this folder, each in full, with one tool call for each. "
            "Change nothing and repeat nothing from them. Then reply only: Read."
        )

    @property
    def pause(self) -> str:
        """A prompt whose only use is to make one more call."""
        return "Use no tool, and reply only: Ready."

    @property
    def question(self) -> str:
        """The last prompt."""
        return (
            f"The files have been deleted. Call search_context with the query {self.crate}, even if you think that "
            "you know the answer. Then reply only with that crate's serial."
        )
