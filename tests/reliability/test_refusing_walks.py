"""Generated conversations against a provider that refuses one class of bili's edits. No call may fail."""

import random
from dataclasses import replace

import pytest

from tests.folding.rig import OUR_TOOLS
from tests.mock import Reply
from tests.reliability.many import rig_for_seed
from tests.reliability.walk import MOVES, Walk

EDITS = {
    "our tools": lambda prompt: "decompress" in prompt.tools,
    "summaries": lambda prompt: "[Summary b" in prompt.text,
    "any fold": lambda prompt: "[Folded" in prompt.text,
    "notices": lambda prompt: "Never touch file" in prompt.text,
    "hidden rounds": lambda prompt: any(call.name in OUR_TOOLS for call in prompt.calls),
    "requests for summaries": lambda prompt: bool(prompt.ranges),
}
REFUSALS = [(400, "Bad request."), (422, "body.messages: extra inputs"), (403, "Blocked."), (500, "Template error.")]
HARMLESS_MOVES = {move: weight for move, weight in MOVES.items() if move not in ("fail", "interrupt", "stubborn")}


class RefusedWalk(Walk):
    def __init__(self, rig, seed, edit):
        super().__init__(rig, seed)
        self._objects = EDITS[edit]
        self._status, self._error = self.chance.choice(REFUSALS)

    def _step(self, *replies, **changes):
        assert super()._step(*replies, **changes), "a call failed"
        return True

    def _checked(self, prompt):
        if self._objects(prompt):
            self.counts["refused"] += 1
            return Reply(status=self._status, error=self._error)
        reply = super()._checked(prompt)
        declared = [call for call in reply.calls if call.name in prompt.tools]
        prompt.reply = replace(reply, calls=declared, text=reply.text or "I have no such tool.")
        return prompt.reply

    def _fold_is_stored(self):
        return True  # a simpler form changes the request with no fold


@pytest.mark.parametrize("seed", range(12))
def test_no_call_fails_whichever_edits_the_provider_refuses(proxy, seed):
    with rig_for_seed(proxy, seed) as rig:
        rig.provider.rules.window, rig.provider.rules.signatures = 10**6, False
        walk = RefusedWalk(rig, seed, list(EDITS)[(seed + seed // 4) % len(EDITS)])
        walk.pin()
        for move in random.Random(seed).choices(list(HARMLESS_MOVES), list(HARMLESS_MOVES.values()), k=20):
            getattr(walk, move)()
        for _ in range(60):
            if walk.counts["refused"] > 1:
                break
            walk.recall()
        walk.check_originals()
    assert walk.counts["refused"]
    assert "Traceback" not in proxy.log.read_text()
