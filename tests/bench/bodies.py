"""Request bodies in the four protocols. Each message is serialised once, so a 40 MB history costs nothing to build."""

import uuid

from tests.bench.text import Writer
from tests.mock.exchange import dumps

SYSTEM = Writer(1).prose(30_000)
TOOLS = [{"name": name, "description": Writer(name).prose(800)} for name in ("bash", "read", "edit", "write")]
SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}}
MARK = {"cache_control": {"type": "ephemeral"}}


def encoded(value):
    return dumps(value).encode(errors="backslashreplace")


class Body:
    """A protocol supplies `path`, `history_key`, `envelope()`, `user(text)` and `turn(reply, results)`."""

    history_key = "messages"
    opening = ()

    def __init__(self, model=None, system=SYSTEM):
        self.model, self.system = model or self.model, system
        session = str(uuid.uuid4())
        self.headers = {"content-type": "application/json", "x-session-id": session, **self.credentials}
        self._head = encoded(self.envelope())[:-1] + f',"{self.history_key}":['.encode()
        self.clear()

    def clear(self):
        self._settled, self._newest = bytearray(), None
        self._extend(self.opening)

    def tell(self, text):
        self._extend([self.user(text)])

    def record(self, reply, results):
        self._extend(self.turn(reply, results))

    @property
    def pieces(self):
        return [self._head, self._settled, encoded(self.marked(self._newest)) + b"]}"]

    def __len__(self):
        return sum(map(len, self.pieces))

    def marked(self, message):
        return message

    def user(self, text):
        return {"role": "user", "content": text}

    @property
    def credentials(self):
        return {"authorization": "Bearer made-up"}

    def _extend(self, messages):
        for message in messages:
            if self._newest:
                self._settled += encoded(self._newest) + b","
            self._newest = message


class Anthropic(Body):
    model, path = "claude-sonnet-4-5", "/v1/messages"

    @property
    def credentials(self):
        return {"x-api-key": "made-up", "anthropic-version": "2023-06-01"}

    def envelope(self):
        tools = [tool | {"input_schema": SCHEMA} for tool in TOOLS]
        system = [{"type": "text", "text": self.system, **MARK}]
        return {"model": self.model, "max_tokens": 8000, "stream": True, "system": system, "tools": tools}

    def user(self, text):
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    def marked(self, message):
        return message | {"content": [*message["content"][:-1], message["content"][-1] | MARK]}

    def turn(self, reply, results):
        text = [{"type": "text", "text": reply.text}] if reply.text else []
        uses = [{"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in reply.calls]
        yield {"role": "assistant", "content": text + uses}
        if results:
            answers = [{"type": "tool_result", "tool_use_id": call.id, "content": text} for call, text in results]
            yield {"role": "user", "content": answers}


class Chat(Body):
    model, path = "gpt-5", "/v1/chat/completions"

    @property
    def opening(self):
        return [{"role": "system", "content": self.system}]

    def envelope(self):
        tools = [{"type": "function", "function": tool | {"parameters": SCHEMA}} for tool in TOOLS]
        return {"model": self.model, "stream": True, "stream_options": {"include_usage": True}, "tools": tools}

    def turn(self, reply, results):
        calls = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.text}} for c in reply.calls
        ]
        yield {"role": "assistant", "content": reply.text or None} | ({"tool_calls": calls} if calls else {})
        yield from ({"role": "tool", "tool_call_id": call.id, "content": text} for call, text in results)


class Responses(Body):
    model, path, history_key = "gpt-5", "/v1/responses", "input"

    def envelope(self):
        tools = [tool | {"type": "function", "parameters": SCHEMA} for tool in TOOLS]
        return {"model": self.model, "stream": True, "store": False, "instructions": self.system, "tools": tools}

    def turn(self, reply, results):
        if reply.text:
            yield {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": reply.text}]}
        yield from (
            {"type": "function_call", "call_id": c.id, "name": c.name, "arguments": c.text} for c in reply.calls
        )
        yield from ({"type": "function_call_output", "call_id": call.id, "output": text} for call, text in results)


class Gemini(Body):
    model, history_key = "gemini-2.5-pro", "contents"

    @property
    def path(self):
        return f"/v1beta/models/{self.model}:streamGenerateContent?alt=sse"

    @property
    def credentials(self):
        return {"x-goog-api-key": "made-up"}

    def envelope(self):
        declarations = [tool | {"parametersJsonSchema": SCHEMA} for tool in TOOLS]
        return {
            "systemInstruction": {"parts": [{"text": self.system}]},
            "tools": [{"functionDeclarations": declarations}],
        }

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def turn(self, reply, results):
        calls = [{"functionCall": {"id": call.id, "name": call.name, "args": call.arguments}} for call in reply.calls]
        yield {"role": "model", "parts": ([{"text": reply.text}] if reply.text else []) + calls}
        if results:
            answers = [{"id": call.id, "name": call.name, "response": {"output": text}} for call, text in results]
            yield {"role": "user", "parts": [{"functionResponse": answer} for answer in answers]}


BODIES = {"anthropic": Anthropic, "chat": Chat, "responses": Responses, "gemini": Gemini}
