"""What a model answers, and how the answer may go wrong on its way."""

import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Call:
    name: str
    arguments: dict | str = field(default_factory=dict)  # a string is sent as it is, valid JSON or not
    id: str = field(default="", compare=False)  # the provider makes one up if this is empty

    @property
    def text(self):
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments, ensure_ascii=False)

    @property
    def parsed(self):
        """The arguments where a protocol can only carry an object: empty if they are not one."""
        try:
            value = json.loads(self.text)
        except ValueError:
            return {}
        return value if isinstance(value, dict) else {}


@dataclass(frozen=True)
class Reply:
    text: str = ""
    thinking: str = ""
    calls: Sequence[Call] = ()
    stop: str | None = None  # "max_tokens" (which also cuts the last call short), "refusal" or Gemini's "continuation"
    searches: int = 0  # web searches that the provider runs itself; each reads the whole prompt again

    # An HTTP error in place of the answer.
    status: int = 200
    error: str | dict = "The provider is overloaded."  # a message for the protocol's envelope, or a whole body
    headers: dict = field(default_factory=dict)

    # A stream that breaks after so many events; a negative number counts from its end.
    # An answer that is not streamed becomes a 500, or breaks half-way through its bytes.
    error_after: int | None = None  # the protocol's error event
    cut_after: int | None = None  # an orderly end of the HTTP body
    reset_after: int | None = None  # a TCP reset

    # Timing.
    delay: float = 0  # seconds before the response headers
    gate: threading.Event | None = None  # the rest waits until this is set
    gate_after: int | None = None  # events before the gate; by default up to the first text delta, if there is one

    # Framing.
    deltas: int = 3  # pieces that each text is streamed in
    chunk_size: int | None = None  # bytes a write; by default one event
    crlf: bool = False
    gzip: bool = False

    def pieces(self, text):
        size = max(1, -(-len(text) // self.deltas))
        return [text[start : start + size] for start in range(0, len(text), size)]
