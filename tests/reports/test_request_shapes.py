"""A request's shape, as `bili doctor --live` reports it, holds nothing that anybody wrote and no key."""

import json

import pytest
import zstandard
from multidict import CIMultiDict

from bili_addon.reports import request_shapes
from bili_addon.transport.call import Call as Request
from tests.mock import Call, Provider, Reply, Script
from tests.mock.agents import AGENTS

KEY = "made-up-key-0123"


@pytest.mark.parametrize("protocol", AGENTS)
def test_neither_the_shape_nor_a_quoting_error_holds_text_or_keys(protocol, tmp_path):
    calls = [Call("bash", {"PRIVATE_key": "PRIVATE argument", "name": "PRIVATE_name"})]
    with Provider(Script([Reply("PRIVATE prose", "PRIVATE thinking", calls)])) as provider:
        agent = AGENTS[protocol](provider.url, tools=lambda _: "PRIVATE result\nin 两 lines", system="PRIVATE system")
        agent.say("PRIVATE words of the user")
    sent = provider.prompts[-1]
    headers = CIMultiDict(
        {"Authorization": f"Bearer {KEY}", "Content-Encoding": "zstd", "User-Agent": f"agent/1 {KEY}"}
    )
    request = Request("POST", "https://llm.example/v1/x?key=in-the-query", headers, zstandard.compress(sent.raw), True)
    message = f"messages.1 is bad: PRIVATE words of the user; PRIVATE result\nin 两 lines; {KEY}; in-the-query"

    request_shapes.append(file := tmp_path / "shapes", request, 400, json.dumps({"error": {"message": message}}))

    written = file.read_text()
    assert [word for word in ("PRIVATE", KEY, "in-the-query") if word in written] == []
    line = json.loads(written)
    assert line["error"].startswith('{"error": {"message": "messages.1 is bad:')
    assert line["body"].keys() == sent.body.keys()
    assert '"name": "bash"' in written
    assert line["headers"] == {"authorization": "…", "content-encoding": "zstd", "user-agent": "agent/1"}
