"""A history with a scripted model, which drives the policy as the proxy does."""

from dataclasses import replace

from bili_addon.dialects import ANY_CLIENT
from bili_addon.fold import policy, summary, tools
from bili_addon.fold.history import Kind, Part, label, numbered_turn
from bili_addon.fold.limits import Limits
from bili_addon.fold.meter import Meter
from bili_addon.fold.prompts import PACKS
from bili_addon.fold.view import View

STATIC = 12_000
SUMMARY = "Work was done. " * 15


def fresh_view():
    return View(PACKS["default"], tools.definitions(PACKS["default"]))


def answer_to(ask, **more):
    """What an obedient model gives `compress`."""
    content = [{"startId": label(ask.refs[0]), "endId": label(ask.refs[-1] - 1), "summary": SUMMARY}]
    if ask.sources:
        content.append({"startId": f"b{ask.sources[0].block}", "endId": f"b{ask.sources[-1].block}", "summary": "All."})
    return summary.accept(ask, {"content": content, "checkpoint": f"Reached {label(ask.refs[-1] - 1)}.", **more})


class Conversation(list):
    """The model answers a request for a summary after `delay` calls, adding `report`; with a delay of None, never."""

    def __init__(self, opening="The task.", delay=0, view=None, first_ref=1, **limits):
        self.limits = Limits(**{"window": 1_000_000, "static": STATIC} | limits)
        self.view, self.meter = view or fresh_view(), Meter()
        self.delay, self.report, self.today = delay, {}, "2027-01-04"
        self.draft, self._due = None, 0
        self._refs, self._bytes = [first_ref], [0]
        self.folds, self.sizes, self.asks, self.blocks = [], [], [], {}
        self.call([Part(Kind.SAID, text) for text in ([opening] if isinstance(opening, str) else opening)])

    def ref_at(self, index):
        return self._refs[index]

    def bytes_before(self, index):
        return self._bytes[index]

    def work(self, calls, tokens=1000, **facts):
        for _ in range(calls):
            output = f"output {len(self)}\n".ljust(self.limits.to_bytes(tokens), "x")
            self.run("bash", {"command": f"step {len(self)}"}, output, **facts)
        return self

    def run(self, tool, arguments, result, failed=False, **facts):
        call = Part(Kind.CALL, call_id="1", tool=tool, arguments=arguments)
        return self.call([call, Part(Kind.RESULT, result, "1", failed=failed)], **facts)

    def say(self, text, reply="Done.", **facts):
        """The model ends its turn, and the user sends this. Returns the message's label."""
        self.call([Part(Kind.PROSE, reply), text if isinstance(text, Part) else Part(Kind.SAID, text)], **facts)
        return label(self[-1].parts[-1].ref)

    def folded(self, folds=1, **report):
        """Work until so many more summaries have been applied. Returns what the model then sees."""
        self.report, wanted = report, len(self.folds) + folds
        while len(self.folds) < wanted:
            self.work(1, tokens=2000)
            assert len(self) < 5000
        self.report = {}
        return self.text

    @property
    def text(self):
        return "\n".join(text for _, _, text in self.view.passages(self.in_view()))

    def in_view(self):
        return {index: self[index] for index in self.view.shown(len(self))}

    def call(self, parts, **facts):
        turn, next_ref = numbered_turn(parts, ANY_CLIENT, self._refs[-1])
        self.append(turn)
        self._refs.append(next_ref)
        self._bytes.append(self._bytes[-1] + turn.nbytes)
        asked = bool(self.meter.summaries.asked)
        pending = asked and len(self) < self._due
        draft, fixed = self.draft if asked and not pending else None, self.limits.to_bytes(self.limits.static)
        given = policy.PlanInput(self, self.view, self.meter, self.limits, fixed, draft, pending, **facts)
        self.plan = plan = policy.plan(replace(given, today=self.today))
        self.sizes.append(given.size(plan.view))
        count = replace(plan.meter.count, sent_tokens=self.sizes[-1])
        self.view, self.meter = plan.view, replace(plan.meter, turns=len(self), count=count)
        if plan.fold:
            self.folds.append(plan.fold)
            self.blocks |= {block.number: block for block in plan.fold.blocks}
        if plan.ask:
            self.ask(plan.ask)
        return self

    def ask(self, request, **schedule):
        self.asks.append(request)
        self.draft = None if self.delay is None else answer_to(request, **self.report)
        self._due = len(self) + (self.delay or 0) + 1
        schedule = replace(self.meter.summaries, asked="a job", checkpoint_at=len(self), **schedule)
        self.meter = replace(self.meter, summaries=schedule)
