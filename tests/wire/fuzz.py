"""Seeded fuzzing of the parsers: `python -m tests.wire.fuzz requests|streams|arguments SECONDS [FIRST_SEED]`.

Each case follows from its seed alone, so `TARGETS[name](random.Random(seed))` repeats a finding.
"""

import copy
import functools
import json
import random
import sys
import time
import traceback
from contextlib import nullcontext, suppress
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from bili_addon.fold import retention, summary, tools
from bili_addon.fold.arguments import Refused, arguments_of
from bili_addon.fold.history import Kind, Part
from bili_addon.fold.limits import Limits
from bili_addon.fold.search.index import Located, Source
from bili_addon.fold.search.passages import of_turn
from bili_addon.fold.stubs import stubbed
from bili_addon.fold.view import Block, Holds, Round, Section, TurnPatch
from bili_addon.wire import caller
from bili_addon.wire.base import MISSHAPEN, TooDeep, Unreadable, dump
from bili_addon.wire.parts import call_part
from bili_addon.wire.render import Extras, Traits, render
from tests.mock import Call, Reply
from tests.mock.exchange import Refusal
from tests.mock.provider import MALFORMED
from tests.wire import samples
from tests.wire.samples import OURS, VIEW, WIRES

LIMITS = Limits(window=100_000)
SLOW_SECONDS = 1  # of processor time
VALUES = [
    *(None, True, 0, -1, 2, 10**30, 1.5, "", " ", "\ud83d", "\0", "é🙂", [], {}, [[]], [{}], [None], {"type": "text"}),
    *("user", "assistant", "system", "model", "tool", "text", "compaction", "error", "compress", "data:", "{", "null"),
    *("m1-m99999999999", "b1", "0-0", "9-1", "*a" * 90, "[", '"', "²", "İ", "9" * 5000, samples.MARK),
]
TOKENS = [*(bytes([byte]) for byte in b"{}[]\",:\\'\n\r \0\xff#("), b"\n\n", b"data:", b"```", b"/*", b"1e999", b"\\u"]


def slots(value):
    for key in list(value) if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


def mutated_json(chance, value):
    value = copy.deepcopy(value)
    for _ in range(chance.randint(0, 3)):
        if not (places := list(slots(value))):
            break
        (holder, key), (donor, other) = chance.choice(places), chance.choice(places)
        match chance.randrange(4):
            case 0:
                del holder[key]
            case 1:
                holder[key] = copy.deepcopy(chance.choice(VALUES))
            case 2 if isinstance(holder, list):
                holder.insert(chance.randrange(len(holder)), copy.deepcopy(holder[key]))
            case _:
                holder[other if isinstance(holder, dict) else key] = copy.deepcopy(donor[other])
    return value


def mutated_bytes(chance, data):
    for _ in range(chance.choice((0, 0, 0, 1, 1, 4))):
        start = chance.randint(0, len(data))
        token = chance.choice([b"", chance.choice(TOKENS), b"".join(chance.choices(TOKENS, k=2)), data[start:][:9]])
        end = start + chance.choice((0, 1, 30, len(data)))
        data = data[:start] + token * chance.choice((1, 1, 1, 300, 3000)) + data[end:]
    return data


def written(chance, value):
    text = json.dumps(value, indent=chance.choice((None, None, 1)), ensure_ascii=chance.random() < 0.5)
    return text.encode(errors="backslashreplace")


@functools.cache
def usual(protocol):
    body = samples.conversation(protocol)
    (reply,) = samples.spliced(protocol, samples.stream_of(protocol, samples.LOOKING, serial=99))[1]
    call = next(part for part in WIRES[protocol].parts(reply.messages) if part.kind is Kind.CALL)
    answer = Part(Kind.RESULT, "Found.", call.call_id, call.tool)
    return body, samples.read(protocol, body), Round(tuple(dump(m).decode() for m in reply.messages), (answer,))


def is_valid(protocol, raw):
    with suppress(Refusal, RecursionError, *MALFORMED):
        return bool(samples.admitted(protocol, raw))
    return False


def requests(chance):
    """Reading fails only in the stated ways, reuse changes nothing, and a valid request is still valid once folded."""
    protocol = chance.choice(list(WIRES))
    body, earlier, round_ = usual(protocol)
    raw = mutated_bytes(chance, written(chance, mutated_json(chance, body)))
    try:
        request = samples.read(protocol, raw)
    except (Unreadable, TooDeep):
        return
    assert samples.description(samples.read(protocol, raw, [earlier])) == samples.description(request)
    wire, history, fields = request.wire, request.history, request.envelope.fields
    caller.is_aside(request)
    wire.forces_a_tool(fields)
    cut = chance.randint(1, max(len(history) - 1, 1))
    shown = VIEW.shown(len(history))
    needed = list(retention.turns(history, shown, LIMITS, optional=False))
    needed += retention.callers(history, shown, [*needed, *range(cut, len(history))])
    kept = tuple(sorted(turn for turn in set(needed) if 0 < turn < cut))
    view = replace(VIEW, cut=cut, kept=kept, bare=chance.choice((0, len(history))))
    view = replace(view, folds=int(cut > 1), dormant=chance.choice(((), tuple(request.plain_functions))))
    assert all(request.dormant_saving(name) <= request.tool_sizes().get(name, 0) for name in view.dormant)
    view = replace(view, head=(Section(Holds.BLOCK, "Summary.", 1),) if cut > 1 else ())
    for turn in view.shown(len(history)):
        notices = ("Notice.",) if history[turn].accepts_text or not turn else ()
        view = view.with_patch(turn, TurnPatch(stubbed(history[turn]), notices))
    asking = Extras(instruction="Summarise.") if history[len(history) - 1].accepts_text else Extras()
    extras = chance.choice((Extras(), asking, replace(Extras(), rounds=(round_,) * bool(asking.instruction))))
    traits = Traits(keeps_thinking=chance.random() < 0.5)
    sent = render(request, view, OURS if request.tools and not request.tools.keys() & OURS else {}, extras, traits)
    json.loads(sent)
    if is_valid(protocol, raw):
        samples.admitted(protocol, sent)


@functools.cache
def usual_stream(protocol, kind):
    both = Reply(calls=[*samples.LOOKING.calls, *samples.ACTING.calls, Call("search")])
    return samples.stream_of(protocol, (samples.LOOKING, samples.ACTING, both, Reply("Done."))[kind], kind + 1)


def mutated_stream(chance, frames):
    frames = list(frames)
    for _ in range(chance.randint(0, 3)):
        at = chance.randrange(len(frames))
        name, _, data = frames[at].partition(b"data: ")
        if chance.random() < 0.3:
            frames[at] = chance.choice([b": comment\n\n", *frames])
        elif data.startswith(b"{"):
            frames[at] = name + b"data: " + json.dumps(mutated_json(chance, json.loads(data))).encode() + b"\n\n"
    return mutated_bytes(chance, b"".join(frames))


def split(chance, data):
    cuts = [0, *sorted(chance.choices(range(len(data) + 1), k=8)), len(data)]
    return [data[start:end] for start, end in pairwise(cuts)]


def streams(chance):
    """Any stream can be ended, wherever it is split, and what it reports as usage can be added up."""
    protocol = chance.choice(list(WIRES))
    rounds = [mutated_stream(chance, usual_stream(protocol, chance.randrange(4))) for _ in range(chance.randint(1, 2))]
    sent, replies = samples.spliced(protocol, *([data] for data in rounds))
    assert repr((sent, replies)) == repr(samples.spliced(protocol, *(split(chance, data) for data in rounds)))
    for reply in filter(None, replies):
        counts = [count for count in vars(reply.usage).values() if count is not None] if reply.usage else []
        assert all(isinstance(count, int) and count >= 0 for count in counts)
        dump(reply.messages)
        with suppress(*MISSHAPEN):
            assert all(isinstance(part.tool + part.call_id, str) for part in WIRES[protocol].parts(reply.messages))


class Archive:
    """Holds a history in memory, and is its own index, in which every passage may hold every term."""

    provider, now, mean_length, present_from, incomplete = "", 1.8e9, 10, 0, False

    def __init__(self, history):
        self._turns = [history[turn] for turn in range(len(history))]
        self._passages = [passage for turn in self._turns for passage in of_turn(turn, [], None)]
        self.size = len(self._passages)

    def line(self, conversation=""):
        return self, ""

    def index(self):
        return nullcontext(self)

    def holding(self, term):
        return set(range(self.size))

    holding_prefix = during = holding

    def length(self, number):
        return 10 if 0 <= number < self.size else 0

    def read(self, number):
        return Located(self._passages[number], Source(), self.now) if self.length(number) else None

    def turns(self, first_ref, last_ref):
        return iter(self._turns)

    def block(self, number):
        return Block(1, 1, 2, 4, "Summary.") if number == 1 else None


ENTRY = {"startId": "m00002", "endId": "m00007", "summary": 'It\'s "done": f() {}\nand [x].'}
ARGUMENTS = [
    ("compress", {"content": [ENTRY, ENTRY | {"startId": "m8", "endId": "m10"}], "checkpoint": {"Task": ["a"]}}),
    ("compress", {"content": json.dumps([ENTRY])}),
    ("decompress", {"blockId": "m00004", "lines": "2-9", "pattern": "r.*t|^x", "page": 1}),
    ("decompress", {"blockId": "b1", "startId": "m2", "endId": "m9", "page": "2"}),
    ("search_context", {"query": 'résultat "step 1"', "limit": 5, "when": "3 days ago"}),
]


def arguments(chance):
    """A call is answered or refused, quickly, and an accepted summary is never blank."""
    tool, value = chance.choice(ARGUMENTS)
    value = mutated_json(chance, value)
    text = written(chance, value)
    spelled = chance.choice((text, ascii(value).encode(), b"```json\n%s\n```" % text))
    call = call_part("id", tool, mutated_bytes(chance, spelled).decode(errors="replace"))
    history = usual("chat")[1].history
    if tool != "compress":
        answer, _ = tools.answer(
            tool, call, tools.ToolInput(history, VIEW, LIMITS, None, Archive(history), 50_000, None)
        )
        assert answer.text
        return
    with suppress(Refused):
        draft = summary.accept(summary.offer(history, VIEW, len(history), LIMITS), arguments_of(call))
        assert all(block.summary.strip() for block in draft.blocks)


TARGETS = {target.__name__: target for target in (requests, streams, arguments)}


def main(name, seconds, first_seed="0"):
    findings, seed, deadline = set(), int(first_seed), time.monotonic() + float(seconds)
    while time.monotonic() < deadline:
        began = time.process_time()
        try:
            TARGETS[name](random.Random(seed))
            assert time.process_time() - began < SLOW_SECONDS, "slow"
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
            if (finding := (place, str(error)[:30] if isinstance(error, Refusal) else "")) not in findings:
                findings.add(finding)
                print(f"seed {seed}: {place}: {str(error)[:150]!a}", flush=True)
        seed += 1
    print(f"{name}: {seed - int(first_seed)} cases, {len(findings)} findings")
    return bool(findings)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
