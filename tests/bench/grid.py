"""The bill through bili as a share of no proxy's, over a grid of windows, static sizes, prices and summary delays.

Each cell plays one invented conversation through a real proxy, and reads the bill at several lengths. Their sum is the
bill of as many sessions that ended there. The static part is a system prompt, so dormant tools flatter no cell.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product
from statistics import median

from bili_addon.models.catalogue import lookup
from tests.bench.bodies import Anthropic, Chat
from tests.bench.client import Client, Route
from tests.bench.invented import invent
from tests.bench.rig import Bili, Clock
from tests.bench.text import Writer
from tests.bench.upstream import Upstream
from tests.mock import Usage
from tests.mock.cache import PrefixCache
from tests.mock.prompt import BYTES_PER_TOKEN
from tests.reliability.stored import opened

MOST_SHARE = 1.02


@dataclass(frozen=True)
class Prices:
    name: str
    protocol: type
    model: str
    caches: bool = True


@dataclass(frozen=True)
class Grid:
    windows: tuple
    statics: tuple
    prices: tuple
    delays: tuple  # calls that pass while a summary is written
    lengths: tuple  # calls; half of real sessions end within 45


READ_AT_A_TENTH = Prices("read 0.1", Anthropic, "claude-opus-5")
READ_AT_A_FORTIETH = Prices("read 0.025", Anthropic, "claude-fable-5-1")
FULL = Grid(
    windows=(100_000, 200_000, 1_000_000),
    statics=(15_000, 50_000),
    prices=(
        READ_AT_A_FORTIETH,
        Prices("read 0.05", Anthropic, "claude-sonnet-5-5"),
        READ_AT_A_TENTH,
        Prices("step at 100K", Anthropic, "claude-haiku-5-5"),
        Prices("no cache", Chat, "gpt-5.4-mini", caches=False),
    ),
    delays=(2, 8),
    lengths=(20, 45, 90, 180),
)
QUICK = Grid((100_000, 1_000_000), (30_000, 55_000), (READ_AT_A_FORTIETH, READ_AT_A_TENTH), (6,), (20, 45, 90, 150))


class NoCache(PrefixCache):
    def longest_match(self, model, items):
        return Usage(sum(item.tokens for item in items), 0)


def run(report, options):
    with Upstream(options.port) as upstream:
        measure(report, upstream, QUICK if options.quick else FULL)


def measure(report, upstream, grid):
    steps, rows = invent("grid", grid.lengths[-1]), []

    def bills(route, window, static, prices, **timing):
        """The bill after each call, in uncached tokens."""
        client = Client(upstream, route, prices.protocol(prices.model, _system(static)), window, **timing)
        client.model.cache = PrefixCache() if prices.caches else NoCache()
        running = []
        for step in steps:
            client.play(step)
            running.append(client.tally.bill)
        client.model.write_summaries()
        return running

    for window in grid.windows:
        clock = Clock()
        with Bili(window, env=clock.env) as bili:
            for static, prices in product(grid.statics, grid.prices):
                report.progress(f"window {window:,}, static {static:,}, {prices.name}")
                alone = bills(Route(upstream.url), window, static, prices)
                for delay in grid.delays:
                    ours = bills(bili.route(upstream), window, static, prices, clock=clock, summary_calls=delay)
                    cell = {"window": window, "static": static, "prices": prices.name, "delay": delay}
                    error = _reported_saving(bili, prices.model) - (alone[-1] - ours[-1])
                    rows.append(cell | _shares(alone, ours, grid.lengths) | {"report off by": 100 * error / alone[-1]})
    report.table("The bill as a share of no proxy's, after so many calls", rows)
    report.figure("Share of no proxy's bill, in the worst cell", max(row["all"] for row in rows), "<=", MOST_SHARE)
    errors = [abs(row["report off by"]) for row in rows]
    # The ledger cannot know which of the client's calls are re-reads, and this client's own summaries are short.
    report.figure("Reported saving against measured, points, median", median(errors))
    report.figure("The same, at worst", max(errors))


@cache
def _system(static):
    """A system prompt that makes the static part this many tokens, with the 1,000 of the tools."""
    return Writer(1).prose(int((static - 1000) * BYTES_PER_TOKEN))


def _shares(alone, ours, lengths):
    shares = {str(calls): ours[calls - 1] / alone[calls - 1] for calls in lengths}
    return shares | {"all": sum(ours[calls - 1] for calls in lengths) / sum(alone[calls - 1] for calls in lengths)}


def _reported_saving(bili, model):
    """What bili says that it saved the newest conversation, in uncached tokens."""
    bili.get("stats")  # which waits for the ledger
    newest = "SELECT conversation FROM calls WHERE kind = 'turn' ORDER BY id DESC LIMIT 1"
    with opened(bili) as db:
        (usd,) = db.execute(f"SELECT sum(alone_usd - usd) FROM calls WHERE conversation = ({newest})").fetchone()
    return usd / lookup(model, "").bands[0].input
