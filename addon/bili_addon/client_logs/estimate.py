"""What logged sessions cost, and what they would have cost through bili.

Each log is priced call by call. The calls are then added up, each once, since a fork's log repeats its parent's.
"""

import os
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bili_addon.accounting import dormant_tools
from bili_addon.accounting.alone import ClientAlone, PromptCache
from bili_addon.client_logs import turns
from bili_addon.client_logs.finding import project_of
from bili_addon.client_logs.logged import Catalogue, LoggedRequest, price, requests_of, usage_of
from bili_addon.client_logs.replay import Setup, replay
from bili_addon.client_logs.sizes import Sizes
from bili_addon.config import Config
from bili_addon.config.packs import load_pack
from bili_addon.dialects import Client, named
from bili_addon.dialects.logs.records import Call, Log, UnreadableLog
from bili_addon.dialects.sessions import conversation_of
from bili_addon.fold.history import Json, Kind
from bili_addon.models.registry import Model
from bili_addon.wire import WIRES, schemas
from bili_addon.wire.base import MISSHAPEN, Usage

_LOGS_A_PROCESS = 20  # fewer do not repay starting one
_MOST_PROCESSES = 4


class Input(NamedTuple):
    """The prompts of some calls: tokens read from the cache, all other tokens, and the price of both."""

    reads: int = 0
    writes: int = 0
    usd: float = 0

    def plus(self, other: "Input") -> "Input":
        return Input(self.reads + other.reads, self.writes + other.writes, self.usd + other.usd)


NO_INPUT = Input()


@dataclass(frozen=True)
class PricedCall:
    id: str
    model: str
    is_priced: bool  # the price table knows the model
    logged_usd: float
    bili_usd: float
    is_replayed: bool = False  # false for a call that is not on the line of conversation
    logged_prompt: int = 0
    bili_prompt: int = 0
    static_token_usd: float = 0  # what each token of the tools' definitions added to `bili_usd`
    folded: bool = False
    output_is_estimated: bool = False
    logged_input: Input = NO_INPUT
    modelled_input: Input = NO_INPUT  # by the model of the client alone that bili's own reports use


@dataclass
class PricedLog:
    """One log's calls, or why there are none."""

    name: str
    id: str
    parent: str
    client: str
    project: str
    title: str = ""
    started_at: float = 0
    calls: list[PricedCall] = field(default_factory=list)
    called: set[str] = field(default_factory=set)  # the tools that the model used
    # The tokens that each large tool would lose by being dormant. None if the log has no tool definitions.
    dormant_savings: dict[str, int] | None = None
    is_damaged: bool = False
    problem: str = ""


def priced_logs(logs: list[Log], config: Config) -> Iterator[PricedLog]:
    """In the order of `logs`. Many are spread over processes."""
    processes = min(len(logs) // _LOGS_A_PROCESS, os.cpu_count() or 1, _MOST_PROCESSES)
    if processes <= 1:
        yield from (_priced(config, log) for log in logs)
        return
    pool = ProcessPoolExecutor(processes)
    try:
        yield from pool.map(partial(_priced, config), logs, chunksize=4)
    finally:
        pool.shutdown(cancel_futures=True)


def _priced(config: Config, log: Log) -> PricedLog:
    parent, project = conversation_of(log.parent) if log.parent else "", project_of(log.folder)
    priced = PricedLog(log.name, conversation_of(log.session, log.agent), parent, log.client, str(project))
    try:
        session, steps = turns.read(log)
    except UnreadableLog as error:
        return replace(priced, problem=str(error))
    catalogue = Catalogue(config)
    priced.title, priced.is_damaged = session.title, bool(session.damaged_lines)
    priced.calls = [_unchanged(call, catalogue) for call in session.other_calls]
    if requests := requests_of(steps, catalogue):
        pack = load_pack(requests[0].model.settings.prompt_pack, Path.cwd())
        setup = Setup(named(log.client), WIRES[session.protocol], pack, is_subagent=bool(log.parent))
        priced.called = {part.tool for step in steps for part in step.parts if part.kind is Kind.CALL}
        if session.tools:
            with suppress(*MISSHAPEN):
                priced.dormant_savings = _dormant_savings(setup.wire.plain_functions(session.tools), requests[0].model)
        priced.started_at = steps[0].at
        priced.calls += _replayed(requests, setup, catalogue)
    return priced


def _dormant_savings(definitions: dict[str, Json], model: Model) -> dict[str, int]:
    savings = {name: schemas.dormant_saving(definition) for name, definition in definitions.items()}
    return {
        name: int(nbytes / model.usual_bytes_per_token)
        for name, nbytes in savings.items()
        if nbytes >= dormant_tools.LEAST_SAVING and not dormant_tools.kept_awake(name, model.settings)
    }


def _unchanged(call: Call, catalogue: Catalogue) -> PricedCall:
    """A call that is not replayed, and so is taken to cost the same through bili."""
    model = catalogue.model_of(call)
    usd = price(usage_of(call), model)
    return PricedCall(call.id, call.model, model.listing.known, usd, usd)


def _replayed(requests: list[LoggedRequest], setup: Setup, catalogue: Catalogue) -> Iterator[PricedCall]:
    outcomes, modelled = replay(requests, setup), _client_alone(requests, setup.client)
    for request, outcome, alone in zip(requests, outcomes, modelled, strict=True):
        if request.compaction and request.compaction.call:
            compaction = _unchanged(request.compaction.call, catalogue)
            yield replace(compaction, bili_usd=0) if outcome.spared_compaction else compaction
        yield PricedCall(
            request.id,
            request.model.name,
            request.model.listing.known,
            request.usd,
            outcome.usd,
            is_replayed=True,
            logged_prompt=request.usage.prompt,
            bili_prompt=outcome.prompt,
            static_token_usd=outcome.static_token_usd,
            folded=outcome.folded,
            output_is_estimated=request.output_is_estimated,
            logged_input=_input(request.usage, request),
            modelled_input=_input(alone, request),
        )


def _client_alone(requests: list[LoggedRequest], client: Client) -> Iterable[Usage]:
    """Each request as the model of the client alone has it, given only the times and what each turn added.

    The model decides by itself when the cache has expired and when the client compacts.
    """
    alone = sizes = previous = None
    for request in requests:
        by_the_user = request.compaction and not request.compaction.automatic
        if alone and sizes and previous and not by_the_user:
            grown = round(sizes.add(request, previous))
        else:
            sizes, grown = Sizes(request, [step.parts for step in request.added]), request.usage.prompt
            cache = PromptCache(request.cache_seconds, bool(request.asked_cache_seconds), shared=request.usage.cached)
            window = request.model.window
            alone = ClientAlone(cache, client.compaction_point(window) or window, round(sizes.static))
        previous = request
        yield alone.call(request.at, grown)[-1]


def _input(usage: Usage, request: LoggedRequest) -> Input:
    return Input(usage.cached, usage.prompt - usage.cached, price(replace(usage, output=0), request.model))
