"""Requests as bytes, for what the SDKs would not send."""

from contextlib import suppress
from typing import NamedTuple

import httpx2

from tests.mock import Provider
from tests.mock.agents import AGENTS, API_ERRORS

_KEPT_HEADERS = ("content-type", "anthropic-version", "x-claude-code-session-id", "thread-id", "x-opencode-session-id")


class Raw(NamedTuple):
    path: str
    headers: dict
    body: str

    def send(self, base):
        return httpx2.post(base + self.path, headers=self.headers, content=self.body, trust_env=False, timeout=60)


def next_request(rig):
    """What the rig's agent would send now, without its key."""
    with Provider(signatures=False) as recorder:
        twin = AGENTS[rig.protocol](recorder.url, tools=rig.output, session=rig.agent.session)
        twin.history = list(rig.agent.history)
        with suppress(*API_ERRORS):  # without its hidden rounds, a history on Responses is not valid
            twin.step()
    (prompt,) = recorder.prompts or [rejection.prompt for rejection in recorder.rejections]
    return Raw(
        prompt.path,
        {name: prompt.headers[name] for name in _KEPT_HEADERS if name in prompt.headers},
        prompt.raw.decode(),
    )
