"""The status, sessions and cache reports, for reading."""

from datetime import datetime
from pathlib import Path

from rich.console import Group, RenderableType
from rich.text import Text

from bili_addon.reports import cache
from bili_addon.reports.health import Condition
from bili_addon.reports.layout import Cell, line, table
from bili_addon.reports.sessions import Overview, Session, basis
from bili_addon.reports.totals import Totals
from bili_addon.reports.wording import ago, cost, counted, dollars, one_line, paid_back, tokens
from bili_addon.store.conversations import Conversation

_NEWEST_FOLDS = 10
_TITLE_WIDTH = 60
_COLOURS = {Condition.MANAGED: "green", Condition.PASSING: "yellow", Condition.IDLE: "yellow", Condition.SILENT: "red"}


def status(overview: Overview) -> Group:
    """The page of `bili status`: the proxies, then the conversation."""
    rows: list[tuple[Cell, Cell]] = []
    for proxy in overview.proxies:
        state = Text.assemble((proxy.state.value, f"bold {_COLOURS[proxy.state]}"), " · ", line(proxy.detail))
        rows += [(line(proxy.lane, "bold"), state), *(("", line(f"! {text}", "yellow")) for text in proxy.warnings)]
    working = table(["", "…"], rows) if rows else line("No proxy is running. `bili-launch CLIENT` starts one.", "bold")
    if overview.session:
        return Group(working, "", *_conversation(overview, overview.session))
    if overview.store_error:
        return Group(working, "", line(f"! {overview.store_error}", "red"))
    nothing = "This launch has no conversation yet." if overview.chosen_as else "No conversation is stored yet."
    return Group(working, "", line(nothing))


def heading(each: Conversation, why: str) -> Group:
    """A conversation's id, title and circumstances. `why` says how it was chosen."""
    parent = each.parent and f"sub-agent of {each.parent[: len(each.short_id)]}"
    facts = " · ".join(filter(None, (parent, each.client or each.lane, each.model, each.project, ago(each.seen_at))))
    name = Text.assemble((f"Conversation {each.short_id}", "bold"), (f" ({why})" if why else "", "dim"))
    return Group(name, *([_clipped(each.title, 2 * _TITLE_WIDTH)] if each.title else []), line(facts, "dim"))


def money(sums: Totals) -> list[tuple[Cell, Cell]]:
    """The rows that say what was spent and what that saved."""
    ours = f"{counted(sums.summary_calls, 'summary call')} and {counted(sums.hidden_rounds, 'recall round')}"
    colour = "bold red" if sums.is_loss else "bold green"
    return [
        ("Calls", _noted(f"{sums.calls:,}, with {counted(sums.folds, 'fold')}", f"bili added {ours}")),
        ("Tokens", _noted(sums.input, f"{sums.cache_hit_pct:.0f}% read from the cache")),
        ("Spend", _noted("not known" if sums.spent_usd is None else dollars(sums.spent_usd), sums.spend_basis)),
        ("Result", _noted(sums.saving, f"{sums.saving_basis}; against the client compacting by itself", colour)),
    ]


def sessions(listed: list[Session]) -> RenderableType:
    """A table of conversations. A sub-agent whose parent is listed is marked, and should follow it."""
    ids = {each.conversation.id for each in listed}
    rows = [
        (
            line(f"└ {each.short_id}") if each.conversation.parent in ids else line(each.short_id, "bold"),
            ago(each.conversation.seen_at),
            _clipped(Path(each.conversation.project).name or each.conversation.lane, 16),
            f"{each.totals.calls:,}",
            f"{each.totals.folds:,}",
            tokens(each.conversation.status.context) if each.conversation.status else "",
            line(each.totals.saving if each.totals.calls else "", "red" if each.totals.is_loss else "green"),
            _clipped(each.conversation.title, _TITLE_WIDTH),
        )
        for each in listed
    ]
    return table(["Id", "Last call", "Project", ">Calls", ">Folds", ">Context", ">Result", "Title…"], rows)


def cache_report(report: cache.Report, full: bool) -> Group:
    """The page of `bili cache`. With `full`, it lists every fold and every miss."""
    sums = report.totals
    split = (sums.cached_tokens, sums.written_tokens, sums.fresh_tokens, sums.output_tokens)
    usage = "{} read from the cache, {} written to it, {} uncached; {} output".format(*map(tokens, split))
    causes = [(each.cause, f"{each.requests:,}", tokens(each.tokens), _amount(each.cost)) for each in report.causes]
    parts: list[RenderableType] = [table(["", "…"], [*money(sums), ("Usage", usage)]), ""]
    parts += [line("Why tokens were not read from the cache", "bold")]
    parts += [table(["Cause", ">Requests", ">Tokens", ">Above the cached price"], causes), ""]
    parts += _folds(report.folds, full)
    if full and report.misses:
        rows = [(f"{m.call:,}", _time(m.at), m.cause, tokens(m.tokens), _amount(m.cost)) for m in report.misses]
        parts += ["", line("Each miss", "bold"), table([">Call", "Time", "Cause", ">Tokens", ">Cost"], rows)]
    if sums.unpriced:
        parts += ["", line("Prices are unknown, so costs are shares of this conversation's spend.", "dim")]
    return Group(*parts)


def _conversation(overview: Overview, session: Session) -> list[RenderableType]:
    """The status page's part on one conversation."""
    parts: list[RenderableType] = [heading(session.conversation, overview.chosen_as), ""]
    if now := session.conversation.status:
        sizes = [
            ("Window", _noted(f"{now.ledgers.window:,}", now.window_source)),
            ("Budget", _noted(f"{now.ledgers.budget:,}", f"prompt pack {now.pack}")),
            ("Context", _noted(f"{now.context:,}", basis(now))),
        ]
        ledgers = [(Text(f"  {name}"), f"{size:,}", line(meaning, "dim")) for name, size, meaning in session.budget]
        parts += [table(["", "…"], sizes), table(["", ">", "…"], ledgers), ""]
        if folding := _folding(overview, now.decision):
            parts += [table(["", "…"], folding), ""]
    if session.notes:
        parts += [*(line(f"! {note}", "yellow") for note in session.notes), ""]
    parts.append(table(["", "…"], money(session.totals)))
    if overview.sub_agents:
        parts += ["", *_sub_agents(overview)]
    return [*parts, "", line(session.way_back)] if session.way_back else parts


def _folding(overview: Overview, decision: str) -> list[tuple[Cell, Cell]]:
    """Why the newest call was folded or was not, and when the last fold was."""
    rows: list[tuple[Cell, Cell]] = [("Newest call", decision)] if decision else []
    if fold := overview.last_fold:
        rows.append(("Last fold", _noted(fold.sizes, f"{counted(fold.calls_since, 'call')} since; {ago(fold.at)}")))
    if overview.fold_ordered:
        rows.append(("Next call", "a fold has been ordered with `bili fold`"))
    return rows


def _sub_agents(overview: Overview) -> list[RenderableType]:
    note = "not in the figures above; `bili status -s ID` shows one"
    if overview.sub_agent_count > len(overview.sub_agents):
        note += ", and `bili sessions --all` lists them all"
    return [_noted(counted(overview.sub_agent_count, "sub-agent"), note, "bold"), sessions(overview.sub_agents)]


def _folds(folds: list[cache.Fold], full: bool) -> list[RenderableType]:
    """Whether the folds have paid back, and a row for each of the newest."""
    if not folds:
        return [line("Nothing has been folded yet.")]
    shown = folds if full else folds[-_NEWEST_FOLDS:]
    rows = [
        (
            *(f"{fold.call:,}", _time(fold.at), fold.step, tokens(fold.before), tokens(fold.after)),
            *(_amount(fold.cost), _amount(fold.returned)),
            line(paid_back(fold.paid_back_after), "green" if fold.paid_back_after else "yellow"),
        )
        for fold in shown
    ]
    paid = sum(fold.paid_back_after is not None for fold in folds)
    note = "estimated"
    if len(shown) < len(folds):
        note += f"; the newest {len(shown)} follow, and --full lists all"
    titles = [">Call", "Time…", "Step", ">Before", ">After", ">Cost", ">Returned", "Paid back"]
    return [_noted(f"Folds: {paid:,} of {len(folds):,} have paid back", note, "bold"), table(titles, rows)]


def _noted(text: str, note: str, style: str = "") -> Text:
    """A text followed by a dim note."""
    return Text.assemble(line(text, style), (" · ", "dim"), line(note, "dim"))


def _clipped(text: str, width: int) -> Text:
    clipped = Text(one_line(text), no_wrap=True, overflow="ellipsis")
    clipped.truncate(width)
    return clipped


def _amount(amount: cache.Cost) -> str:
    return cost(amount.usd, amount.pct)


def _time(moment: float) -> str:
    return f"{datetime.fromtimestamp(moment):%m-%d %H:%M}"
