"""The scripted agent, run as a client in a lane: `agent PORT MESSAGE...`. It prints the model's last answer.

Like a real one, it knows nothing of bili. It obeys the proxy variables, and resends its whole history on each call.
"""

import http.client
import json
import os
import sys
from typing import Any
from urllib.parse import urlsplit

from bili_launcher.demo import story

_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}
_TOOLS = {"bash": ["command"], "read": ["path"], "edit": ["path", "old", "new"]}
_FIXED = {
    "model": story.MODEL,
    "max_tokens": 8000,
    "system": [{"type": "text", "text": "You are a careful coding agent. Verify each change.", **_BREAKPOINT}],
    "tools": [
        {"name": name, "input_schema": {"type": "object", "properties": {key: {"type": "string"} for key in keys}}}
        for name, keys in _TOOLS.items()
    ],
}


def main(port: str, *messages: str) -> None:
    connection = http.client.HTTPSConnection(urlsplit(os.environ["HTTPS_PROXY"]).netloc, timeout=60)
    connection.set_tunnel("localhost", int(port))
    history: list[Any] = []
    steps = iter(story.steps())
    for message in messages:
        said: list[Any] = [{"type": "text", "text": message}]
        while said:
            reply = _ask(connection, history, said)
            history += [{"role": "user", "content": said}, {"role": "assistant", "content": reply}]
            said = []
            if reply[-1]["type"] == "tool_use":
                step = next(steps)
                said = [{"type": "tool_result", "tool_use_id": reply[-1]["id"], "content": step.result}]
                said += [{"type": "text", "text": step.remark}] if step.remark else []
    print(reply[-1]["text"])


def _ask(connection: http.client.HTTPSConnection, history: list[Any], said: list[Any]) -> Any:
    messages = [*history, {"role": "user", "content": [*said[:-1], said[-1] | _BREAKPOINT]}]
    headers = {"Content-Type": "application/json", "x-acp-session": "demo"}
    connection.request("POST", "/v1/messages", json.dumps(_FIXED | {"messages": messages}).encode(), headers)
    reply = connection.getresponse()
    if reply.status != http.HTTPStatus.OK:
        sys.exit(f"the agent got status {reply.status}: {reply.read().decode()}")
    return json.load(reply)["content"]


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"{error}.")
