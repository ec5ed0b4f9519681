"""A seeded random walk through all that users, models and providers do, which checks every request on the way."""

import json
import re
import threading
from collections import Counter, deque
from dataclasses import dataclass, field, replace
from itertools import takewhile

from bili_addon.store import pins
from tests.folding.rig import OUR_TOOLS, SMALL, bulk
from tests.mock import Call, Prompt, Reply
from tests.mock.agents import API_ERRORS, Agent, Image
from tests.proxy import wait_for
from tests.reliability.author import FAULTS, MARKER, TOO_LARGE, Author, gist
from tests.reliability.stored import newest_states, opened, restored_results

# A walk checks that no branch sees another's, so its forks and strangers must not find each other by project memory.
APART = SMALL | {"memory": {"scope": "off"}}
OUR_WORDS = re.compile(r"\[Summary b|context manager|Rules pinned|Compressible ranges|\bm\d{5}\b")
MOVES = {
    **{"work": 40, "speak": 6, "recall": 10, "self_fold": 2, "stubborn": 1},
    **{"fail": 6, "interrupt": 3, "retry": 3, "rewind": 2, "fork": 2, "stranger": 1, "switch_branch": 4},
    **{"switch_model": 1, "pin": 2},
}


class HungUp(Exception):
    pass


@dataclass
class Branch:
    agent: Agent
    answered: Prompt | None = None  # the request that produced its newest reply
    turns: int = 1
    results: tuple = ()
    past: list = field(default_factory=list)  # itself, before each of its last few replies

    def copy(self, **changes):
        return replace(self, agent=self.agent.fork(**changes), past=list(self.past))


class Walk:
    def __init__(self, rig, seed):
        self.rig, self.author = rig, Author(rig.name, seed)
        self.chance = self.author.chance
        self.branches = [Branch(rig.agent)]
        self.branch = self.branches[0]
        self.counts = Counter()
        self._opening = rig.agent.fork()
        self._problems = []
        self._sent_for = {}  # a history's hash: the last request that it led to, but for its end
        self._allowed = deque(maxlen=200)  # the markers in each recent history, for requests that come late
        self._history, self._results, self._bases, self._rounds = None, (), [], []  # of the call in progress
        self._last_sent = None  # the newest request that reached the provider, with the results that it stood for
        self._answer, rig.provider.model, rig.summary = rig.provider.model, self._checked, self.author.summary

    def run(self, moves):
        for move in self.chance.choices(list(MOVES), list(MOVES.values()), k=moves):
            self.counts[move] += 1
            getattr(self, move)()

    def work_until_folded(self):
        for _ in range(100):
            self.work()
            if self.counts["folds"]:
                return
        raise AssertionError("no fold came")

    def check_originals(self):
        for branch in self.branches:
            self.branch = branch
            wanted = {_original(result) for result in self.branch.results}
            assert self._step(self.author.reply()), "the conversation cannot go on"
            wait_for(lambda wanted=wanted: wanted <= set(restored_results(self.rig)), 10)
            self.counts["restored"] += len(wanted)

    def check_hidden_originals(self):
        """Whatever the provider last failed to see is in the store now, with no further call to put it there."""
        prompt, results = self._last_sent
        hidden = {text for text in results if isinstance(text, str) and text not in prompt.text}
        self.counts["restored"] += len(hidden)
        # The newest states may be another branch's, if the call that was killed left none.
        for original in takewhile(lambda _: hidden, restored_results(self.rig, tips=None)):
            hidden.discard(original)
        assert not hidden, [text[:80] for text in hidden]

    def work(self):
        self._step(self.author.reply())

    def speak(self):
        self._step(Reply(f"Done with {self.author.marker()}."))
        recalled = self.chance.choice(sorted(self._allowed[-1]) or ["nothing"])
        self.branch.agent.tell(
            f"Now do {self.author.marker()}, 像 `{recalled}`. {bulk(recalled, self.chance.choice((0, 9)))}"
        )

    def recall(self):
        rounds = [self.author.look() for _ in range(self.chance.randint(1, 3))]
        last = self.author.reply()
        if self.chance.random() < 0.4:
            calls = [*last.calls, self.author.our_call()]
            last = replace(last, calls=self.chance.sample(calls, len(calls)))
        self._step(*rounds, last)

    def self_fold(self):
        def compress(prompt):
            offered = re.findall(r"^(m\d+)–(m\d+)", prompt.news[0].text, re.MULTILINE)
            content = [{"startId": first, "endId": last, "summary": gist(prompt)} for first, last in offered]
            return Reply(thinking="Tidy up.", calls=[Call("compress", {"content": content})])

        self._step(Reply(thinking="How full is it?", calls=[Call("acp_status")]), compress, self.author.reply())

    def stubborn(self):
        self._step(*(self.author.look() for _ in range(12)))

    def fail(self):
        rounds = [self.author.look() for _ in range(self.chance.randint(0, 2))]
        self._step(
            *rounds, replace(self.author.reply(), text="Half of this.", **self.chance.choice(FAULTS + TOO_LARGE))
        )

    def interrupt(self):
        def leave(delta):
            if "Wait" in delta:
                raise HungUp

        if not self.branch.agent.stream:
            return
        rounds = [self.author.look() for _ in range(self.chance.randint(0, 1))]
        self._step(*rounds, Reply("Wait a moment, for more is to come.", gate=threading.Event()), on_text=leave)
        if self.chance.random() < 0.5:
            self.branch.agent.tell(f"No, do {self.author.marker()}.")

    def retry(self):
        self._go_back(1)

    def rewind(self):
        if self._go_back(self.chance.randint(1, 25)):
            self.branch.agent.tell(f"Do {self.author.marker()} instead.")

    def fork(self):
        self._add(self.branch.copy(**self.chance.choice(({}, self._new_session()))))

    def stranger(self):
        self._add(Branch(self._opening.fork(**self._new_session())))

    def switch_branch(self):
        self.branch = self.chance.choice(self.branches)

    def switch_model(self):
        usual = self._opening.model
        self.branch.agent.model = f"{usual}-other" if self.branch.agent.model == usual else usual

    def pin(self):
        with opened(self.rig.proxy) as db:
            if len(present := pins.every(db)) > 1:
                pins.remove(db, present[0])
            else:
                pins.add(db, None, f"Never touch file {self.chance.getrandbits(32)}.")

    def _step(self, *replies, **changes):
        """Whether the client got a whole reply."""
        branch, before = self.branch, self.branch.copy()
        history = json.dumps(branch.agent.history)
        self._allowed.append(set(MARKER.findall(history)))
        self._history, self._rounds, self._results = hash(history), [], branch.results
        self._bases = branch.answered and [branch.answered, self._sent_for.get(self._history, branch.answered)]
        results = []

        def run(call):
            results.append(self.author.result(call))
            return results[-1]

        agent = branch.agent.fork(tools=run, **changes)
        try:
            turn = self.rig.step(*replies, agent=agent)
        except (*API_ERRORS, json.JSONDecodeError, HungUp):
            turn = None
        assert not self._problems, self._problems
        assert not self.rig.provider.rejections, self.rig.provider.rejections
        self.counts["calls"] += 1
        if not (turn and turn.finished):
            assert not self._rounds or _may_fail(self._rounds) or self._killed()
            return False
        assert not any(call.name in OUR_TOOLS for call in turn.calls)
        assert not OUR_WORDS.search(turn.text + turn.thinking)
        branch.agent = agent.fork(on_text=branch.agent.on_text)
        branch.answered, branch.results = self._rounds[-1], (*branch.results, *results)
        branch.turns += 1
        branch.past = [*branch.past[-24:], replace(before, past=[])]
        if not turn.calls:  # a client never calls again until the user has spoken
            branch.agent.tell(f"Go on, with {self.author.marker()}.")
        return True

    def _checked(self, prompt):
        markers = {
            marker
            for item in prompt.items
            if item.name not in OUR_TOOLS or item.kind != "call"
            for marker in MARKER.findall(item.text)
        }
        if prompt.instruction:
            self._require(any(markers <= own for own in list(self._allowed)), "a summary request mixes branches")
            return self._answer(prompt)
        said = {marker for earlier in self._rounds for marker in MARKER.findall(earlier.reply.text)}
        foreign = sorted(markers - self._allowed[-1] - said)
        self._require(not foreign, f"it holds another branch's {foreign[:3]}")
        bases = self._rounds[-1:] or self._bases
        if bases and not any(prompt.extends(base) for base in bases):
            self.counts["folds"] += 1
            self._require(self._fold_is_stored(), "it changed, but no fold was stored before it was sent")
            self._sent_for[self._history] = replace(prompt, items=[])  # for a fold after a refusal, in any round
        if not self._rounds:
            # A rule that was pinned in the meantime joins the newest message.
            self._sent_for[self._history] = replace(prompt, items=prompt.items[: -len(prompt.news)])
        self._rounds.append(prompt)
        self._last_sent = prompt, self._results
        return self._answer(prompt)

    def _fold_is_stored(self):
        with opened(self.rig.proxy) as db:
            meters = (state.meter for state in newest_states(db, self.rig))
            return any(meter.unbilled_fold and meter.turns == self.branch.turns for meter in meters)

    def _killed(self):
        return wait_for(lambda: self.rig.proxy.process.returncode, 2)

    def _require(self, condition, problem):
        if not condition:
            self._problems.append(f"request {len(self.rig.provider.prompts)}: {problem}")

    def _new_session(self):
        return {"session": self._opening.session and self.author.marker()}

    def _add(self, branch):
        self.branches, self.branch = [*self.branches[-3:], branch], branch

    def _go_back(self, replies):
        past = self.branch.past
        if len(past) <= replies:
            return False
        vars(self.branch).update(vars(past[-replies].copy()), past=past[:-replies])
        return True


def _original(result):
    return result.data if isinstance(result, Image) else str(result)


def _may_fail(rounds):
    if not (last := rounds[-1].reply):
        return False
    broken = last.status != 200 or last.gate or {last.error_after, last.cut_after, last.reset_after} != {None}
    return broken or all(call.name in OUR_TOOLS for call in last.calls)
