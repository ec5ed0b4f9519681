"""The loop and the history that every agent has, whatever its SDK."""

import base64
import copy
import io
import ssl
from dataclasses import dataclass
from typing import ClassVar

import httpx2
import PIL.Image

from tests.mock.prompt import Usage
from tests.mock.reply import Call

KEY = "test-key"
PARAMETERS = {
    "bash": {"command": {"type": "string"}},
    "read": {"path": {"type": "string"}, "offset": {"type": "integer"}, "limit": {"type": "integer"}},
    "edit": {"path": {"type": "string"}, "old": {"type": "string"}, "new": {"type": "string"}},
    "write": {"path": {"type": "string"}, "content": {"type": "string"}},
    "todowrite": {"todos": {"type": "array", "items": {"type": "object"}}},
}


class Failure(str):
    """A tool's error message."""


@dataclass(frozen=True)
class Image:
    width: int = 640
    height: int = 480

    @property
    def data(self):
        file = io.BytesIO()
        PIL.Image.new("RGB", (self.width, self.height), "teal").save(file, "PNG")
        return base64.b64encode(file.getvalue()).decode()

    @property
    def url(self):
        return f"data:image/png;base64,{self.data}"


@dataclass(frozen=True)
class Turn:
    text: str
    thinking: str
    calls: list[Call]
    usage: Usage | None
    finished: bool  # false if the reply was cut short, and then its calls are not run and it is not kept


class Agent:
    """A protocol supplies `connect(http)`, `user(text)`, `ask() -> (Turn, messages)` and `answers(results)`.

    The history goes to the SDKs as `extra_body`, since their conversion of typed arguments takes seconds on a long one.
    """

    origin: ClassVar[str]
    model: str

    def __init__(
        self,
        url=None,
        *,
        tools=lambda call: "ok",
        proxy=None,
        ca_file=None,
        stream=True,
        session=None,
        model=None,
        system="You are a careful coding agent.",
        on_text=lambda delta: None,
        headers=None,
        more_tools=(),
        fields=None,
    ):
        self.url, self.model = (url or self.origin).rstrip("/"), model or self.model
        self.tools, self.stream, self.session, self.system, self.on_text = tools, stream, session, system, on_text
        self.headers = headers or {}
        self.more_tools, self.fields = more_tools, fields or {}
        self.history, self.turns = [], []
        self._told, self._stepped = [], []  # (messages, turns) before each user message, and before each step
        trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        if ca_file:
            trust.load_verify_locations(ca_file)
        self.sdk = self.connect(httpx2.Client(proxy=proxy, verify=trust, trust_env=False, timeout=120))

    @property
    def texts(self):
        return [turn.text for turn in self.turns if turn.text]

    @property
    def calls(self):
        return [call for turn in self.turns for call in turn.calls]

    @property
    def usage(self):
        return self.turns[-1].usage

    def say(self, text):
        self.tell(text)
        while (turn := self.step()).calls and turn.finished:
            pass
        return turn.text

    def tell(self, text):
        self._told.append((len(self.history), len(self.turns)))
        self.history.append(self.user(text))

    def step(self):
        turn, messages = self.ask()
        self._stepped.append((len(self.history), len(self.turns)))
        self.turns.append(turn)
        if turn.finished and (turn.text or turn.calls):
            self.history += messages
            if turn.calls:
                self.history += self.answers([(call, self.tools(call)) for call in turn.calls])
        return turn

    def retry(self):
        self._go_back(*self._stepped[-1])
        return self.step()

    def rewind(self, messages=1):
        self._go_back(*self._told[-messages])

    def fork(self, **changes):
        twin = copy.copy(self)
        for name in ("history", "turns", "_told", "_stepped"):
            setattr(twin, name, list(getattr(self, name)))
        vars(twin).update(changes)
        return twin

    def _go_back(self, messages, turns):
        del self.history[messages:], self.turns[turns:]
        self._told = [place for place in self._told if place[0] < messages]
        self._stepped = self._stepped[:turns]

    def declarations(self, schema_key, **fields):
        usual = [
            {"name": name, "description": f"The {name} tool.", "parameters": {"type": "object", "properties": schema}}
            for name, schema in (PARAMETERS if self.tools else {}).items()
        ]
        return [
            {schema_key if key == "parameters" else key: value for key, value in tool.items()} | fields
            for tool in (*usual, *self.more_tools)
        ]

    def headers_with(self, session_header):
        return ({session_header: self.session} if self.session else {}) | self.headers


def present(**fields):
    return {name: value for name, value in fields.items() if value}
