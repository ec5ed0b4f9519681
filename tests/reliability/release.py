"""Writes the fixture of a release that changes the stored format: `python -m tests.reliability.release NAME`.

A fixture is a store, and for each protocol a request with the bytes that it must become. It is never edited.
It is written from the root folder, so that it names no folder of its author's.
"""

import json
import lzma
import os
import sys
from pathlib import Path

from tests.folding.rig import Rig, bili
from tests.mock import Call, Reply, summarise
from tests.mock.agents import AGENTS, Image
from tests.proxy import Proxy, wait_for
from tests.reliability.raw import next_request
from tests.reliability.stored import store_file

RELEASES = Path(__file__).with_name("releases")
CONFIG = {"compress": {"modelContextLimit": 16_000, "preserveRecentTokens": 500}}
RULE, NEEDLE, IMAGE = "Never touch the changelog.", "the zebra crossed at dawn 斑马", Image(64, 48)


def wordy(prompt):
    reply = summarise(prompt)
    for entry in reply.calls[0].arguments["content"]:
        entry["summary"] += "All is as it was. " * (40 if entry["startId"].startswith("m") else 0)
    return reply


def converse(rig):
    rig.summary, rig.outputs = wordy, {"first": NEEDLE, "look": IMAGE}
    rig.agent.tools = lambda call: rig.outputs.get(call.parsed["command"], f"{call.text} went well.\n" * 100)
    for command in rig.outputs:
        rig.step(Reply("Next.", calls=[Call("bash", {"command": command})]))
    rig.say("Keep the old names.")
    while ", from b1" not in rig.prompts[-1].text:
        rig.work_until_folded()
    rig.use("search_context", {"query": "zebra"})
    rig.use("decompress", {"blockId": "m00007"})
    request = next_request(rig)
    request.send(rig.url).raise_for_status()
    return {"request": request, "upstream": rig.prompts[-1].raw.decode()}


def main(name):
    os.chdir("/")
    with Proxy(CONFIG) as proxy:
        bili(proxy, "pin", "--global", RULE)
        calls = {}
        for protocol in AGENTS:
            with Rig(protocol, proxy, {"needs_key": False}) as rig:
                calls[protocol] = converse(rig)
        wait_for(lambda: proxy.get("stats")["inFlight"] == 0)
        proxy.stop()
        (RELEASES / name).mkdir(parents=True)
        (RELEASES / name / "bili.db.xz").write_bytes(lzma.compress(store_file(proxy).read_bytes()))
        (RELEASES / name / "calls.json.xz").write_bytes(lzma.compress(json.dumps(calls).encode()))


if __name__ == "__main__":
    main(sys.argv[1])
