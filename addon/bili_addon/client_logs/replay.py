"""Playing a logged session through the fold kernel, to learn what each call would have cost.

The kernel decides as it does in the proxy. Everything else is taken from the log: the replies, the pauses, the size of
each turn, and each miss of the cache. So with nothing folded and no tools of ours, a replay gives the logged bill. Only
the summaries are made up, as filler of the length that the kernel asks for.
"""

import re
from dataclasses import dataclass, replace
from datetime import date

from bili_addon.accounting.alone import billed_like
from bili_addon.accounting.caching import CACHE_GRAIN
from bili_addon.client_logs.logged import LoggedRequest, price
from bili_addon.client_logs.sizes import Sizes
from bili_addon.dialects import Client
from bili_addon.fold import policy, summary, tools
from bili_addon.fold.arguments import Refused
from bili_addon.fold.history import Kind, Part, byte_size
from bili_addon.fold.limits import Limits
from bili_addon.fold.meter import Meter
from bili_addon.fold.policy import Plan, PlanInput
from bili_addon.fold.prompts import Pack
from bili_addon.fold.summary import PendingSummary, SummaryRequest
from bili_addon.fold.view import View
from bili_addon.models.limits import limits_of, prices_for
from bili_addon.store.codec import dumps
from bili_addon.wire.base import Usage, Wire

RECALL_TOKENS = 2000  # that the model is assumed to get back after each fold, in one more round
_RECALL_OUTPUT = 100
_SUMMARY_TOKENS_A_SECOND = 50
_SPARED_BELOW = 0.8  # of the context at which the client compacted by itself
_FILLER = "words "  # as long as the kernel takes a word to be
_RANGE = re.compile(r"^([mb]\d+)–([mb]\d+) .*about (\d+) words", re.MULTILINE)
_JOB = "summary"


@dataclass
class Outcome:
    """What became of one logged request."""

    prompt: int
    usd: float  # with the summaries and recalls that it led to
    static_token_usd: float  # what each token of the tools' definitions added to that
    folded: bool
    spared_compaction: bool = False


@dataclass(frozen=True)
class Setup:
    """What holds for a whole session."""

    client: Client
    wire: Wire
    pack: Pack
    is_subagent: bool = False


def replay(requests: list[LoggedRequest], setup: Setup) -> list[Outcome]:
    """An outcome for each request."""
    outcomes: list[Outcome] = []
    conversation = None
    for number, request in enumerate(requests):
        compaction, previous = request.compaction, requests[number - 1]
        # Clients compact on the usage that they are told of, so a smaller prompt spares them that.
        spared = bool(compaction and compaction.automatic and outcomes)
        spared = spared and outcomes[-1].prompt < _SPARED_BELOW * previous.usage.prompt
        if conversation is None or (compaction and not spared):
            conversation = _Conversation(request, setup)
        following = requests[number + 1].at if number + 1 < len(requests) else float("inf")
        outcomes.append(replace(conversation.send(request, following), spared_compaction=spared))
    return outcomes


def _tokens_of_our_tools(view: View, request: LoggedRequest) -> int:
    return round(byte_size(dumps(view.tools)) / request.model.usual_bytes_per_token)


def _first_token_usd(usage: Usage, request: LoggedRequest) -> float:
    """The price of the token that a request begins with."""
    rates = request.model.rates(usage.prompt)
    return rates.cache_read if usage.cached else rates.input


class _Conversation:
    """The proxy's state of one history, from the session's start or from a compaction by the client."""

    def __init__(self, first: LoggedRequest, setup: Setup) -> None:
        self._setup = setup
        parts = [step.parts for step in first.added]
        if first.compaction:
            parts = [[Part(Kind.SAID, first.compaction.summary or "An encrypted summary")]]
        self._sizes = Sizes(first, parts)
        self._view = View(setup.pack, tools.definitions(setup.pack))
        if setup.pack.guide:
            self._view = self._view.with_notice(0, setup.pack.guide)
        self._added = _tokens_of_our_tools(self._view, first)
        self._meter = Meter()
        self._previous: LoggedRequest | None = None
        self._sent = 0  # the tokens of our previous request
        self._draft: PendingSummary | None = None
        self._draft_ready_at = 0.0

    def send(self, request: LoggedRequest, next_call_at: float) -> Outcome:
        """Plan and bill one request, and what follows it until the next."""
        if self._previous:
            self._sizes.add(request, self._previous)
        self._meter = self._meter.for_model(request.model.name)
        given = self._plan_input(request)
        plan = policy.plan(given)
        if plan.wait:
            plan = policy.plan(replace(given, draft=self._draft, pending=False))
        prompt = self._sizes.of(plan.view) + self._added
        usage = billed_like(request.usage, prompt, self._cached(request, plan))
        usd = price(usage, request.model)
        self._meter = self._after_report(plan, given, request, usage)
        self._view, self._sent = plan.view, prompt
        if plan.fold:
            usd += self._recall(request)
        goes_idle = next_call_at - request.at > request.cache_seconds and not self._setup.is_subagent
        if plan.ask:
            usd += self._summarise(plan.ask, request)
        elif plan.idle_ask and goes_idle:
            usd += self._summarise(plan.idle_ask, request)
            self._meter = replace(self._meter, summaries=replace(self._meter.summaries, standby=True))
        self._note_balance(request, usd)
        self._previous = request
        return Outcome(prompt, usd, _first_token_usd(usage, request), folded=bool(plan.fold))

    def _plan_input(self, request: LoggedRequest) -> PlanInput:
        history, model, pack = self._sizes.history, request.model, self._setup.pack
        fixed_bytes = int((self._sizes.static + self._added) * model.usual_bytes_per_token)
        if not self._meter.summaries.asked:
            self._draft = None
        pending = self._draft is not None and request.at < self._draft_ready_at
        every = model.settings.checkpoint_every
        return PlanInput(
            history,
            self._view,
            self._meter,
            self._limits(request),
            fixed_bytes,
            draft=None if pending else self._draft,
            pending=pending,
            cold=self._is_cold(request),
            today=date.fromtimestamp(request.at).isoformat(),
            checkpoint_every=pack.checkpoint_every if every is None else every,
        )

    def _limits(self, request: LoggedRequest) -> Limits:
        model, setup = request.model, self._setup
        ratio = self._meter.count.bytes_per_token(model.usual_bytes_per_token)
        static = self._sizes.of(View(setup.pack, ()), turns=1) + self._added
        prices = prices_for(model, self._meter, request.asked_cache_seconds)
        return limits_of(model, setup.wire, 0, static, ratio, prices, client=setup.client)

    def _is_cold(self, request: LoggedRequest) -> bool:
        """Whether the proxy would expect the provider to have no cache of this conversation."""
        previous = self._previous
        if previous is None:
            return len(self._sizes.history) > 1
        return request.at - previous.at > previous.cache_seconds or request.model.name != previous.model.name

    def _cached(self, request: LoggedRequest, plan: Plan) -> int:
        """The tokens that the provider reads from its cache. It misses wherever it missed for the client."""
        logged, static = request.usage.cached, round(self._sizes.static)
        if self._previous and request.compaction and not self._is_cold(request):
            cached = self._sent  # the client's miss came from its compaction, which has been spared
        elif self._previous and not request.compaction and logged > min(static, self._previous.usage.prompt // 2):
            missed = self._previous.usage.prompt - logged
            cached = max(self._sent - missed, min(static, logged) + self._added)
        else:
            cached = logged and logged + self._added
        if plan.fold:
            return min(cached, self._sizes.unchanged_by_fold(self._view, plan.view) + self._added)
        return cached

    def _after_report(self, plan: Plan, given: PlanInput, request: LoggedRequest, usage: Usage) -> Meter:
        meter, cache = plan.meter, plan.meter.cache
        if self._previous and not (plan.fold or given.cold):
            missed = max(self._sent - usage.cached - CACHE_GRAIN, 0)
            cache = cache.after_chance(missed / self._sent, read_nothing=not usage.cached)
        nbytes = given.fixed_bytes + plan.view.nbytes(given.history)
        return replace(
            meter,
            turns=len(given.history),
            unbilled_fold=None,
            count=meter.count.after_report(nbytes, usage.prompt, measured=True),
            cache=replace(cache, at=request.at),
        )

    def _recall(self, request: LoggedRequest) -> float:
        """The price of a round in which the model gets back something that was folded."""
        self._sizes.add_recall(RECALL_TOKENS)
        usage = self._sent_again(request, self._sent + RECALL_TOKENS, self._sent)
        self._sent += RECALL_TOKENS
        return price(replace(usage, output=_RECALL_OUTPUT), request.model)

    def _summarise(self, asked: SummaryRequest, request: LoggedRequest) -> float:
        """Start a summary, and return the price of its call."""
        ranges = _RANGE.findall(asked.ranges)
        content = [{"startId": first, "endId": last, "summary": _FILLER * int(words)} for first, last, words in ranges]
        answer = {"content": content, "checkpoint": _FILLER * asked.checkpoint_words}
        ratio = request.model.usual_bytes_per_token
        output = round(byte_size(dumps(answer)) / ratio)
        try:
            self._draft = summary.accept(asked, answer)
        except Refused:
            self._draft = None
        self._draft_ready_at = request.at + (request.usage.output + output) / _SUMMARY_TOKENS_A_SECOND
        schedule = replace(self._meter.summaries, asked=_JOB, checkpoint_at=len(self._sizes.history))
        self._meter = replace(self._meter, summaries=schedule)
        resent = self._sizes.of(asked.view, asked.turns) + self._added
        instruction = round(byte_size(asked.instruction(tools.compress.TOOL.name)) / ratio)
        return price(replace(self._sent_again(request, resent + instruction, resent), output=output), request.model)

    def _sent_again(self, request: LoggedRequest, prompt: int, resent: int) -> Usage:
        """The usage of a request of our own, which hits the cache as often as the client's calls do."""
        return billed_like(request.usage, prompt, round(resent * self._meter.cache.hit_rate))

    def _note_balance(self, request: LoggedRequest, usd: float) -> None:
        """Tell the kernel how the conversation's bill stands against the client's own."""
        baseline, token_usd = self._meter.baseline, request.model.rates(0).input
        baseline = replace(
            baseline,
            alone=request.usage.prompt,
            alone_cost=baseline.alone_cost + round(request.usd / token_usd),
            spent=baseline.spent + round(usd / token_usd),
        )
        self._meter = replace(self._meter, baseline=baseline)
