"""The report on a client's tools: how large each is, when it was last used, and what it has cost."""

import sqlite3
import time
from dataclasses import dataclass
from enum import StrEnum

from rich.console import Group, RenderableType

from bili_addon.accounting import dormant_tools
from bili_addon.config.schema import Compress
from bili_addon.reports.layout import line, table
from bili_addon.reports.wording import ago, counted, dollars, tokens
from bili_addon.store import tool_uses
from bili_addon.store.tool_uses import ToolRecord

_GONE_AFTER_SECONDS = 7 * 86_400  # before the client's newest call


class Standing(StrEnum):
    """How a tool would be declared in a conversation that began now, and why."""

    DORMANT = "dormant"
    IN_USE = "in use"
    NEW = "new"  # not used, but not yet declared for long
    KEPT_AWAKE = "kept awake"
    AS_IT_IS = "as it is"  # too small to gain by, or not a plain function
    GONE = "gone"  # the client no longer declares it


@dataclass(frozen=True)
class ToolLine:
    """One tool. Sizes and money are estimated from its share of the requests' bytes."""

    name: str
    state: Standing
    tokens: int
    dormant_tokens: int | None
    calls: int  # that declared it
    dormant_calls: int
    uses: int
    last_used_at: float | None
    usd: float
    saved_usd: float


@dataclass(frozen=True)
class ClientTools:
    """The tools that one client has declared, the largest first."""

    client: str
    imported_calls: int
    tools: list[ToolLine]


def report(db: sqlite3.Connection, client: str, settings: Compress) -> ClientTools:
    """A client's tools. Those known only from its logs have no size, and come last."""
    imported, now = tool_uses.imported_calls(db, client), time.time()
    records = sorted(tool_uses.of_client(db, client).values(), key=lambda tool: (-tool.tokens, tool.name))
    gone_before = max((tool.declared_at for tool in records), default=0) - _GONE_AFTER_SECONDS
    lines = [
        ToolLine(
            tool.name,
            Standing.GONE if 0 < tool.declared_at < gone_before else _standing(tool, imported, now, settings),
            tool.tokens,
            tool.dormant_tokens or None,
            tool.calls,
            tool.dormant_calls,
            tool.uses,
            tool.used_at or None,
            tool.usd,
            tool.saved_usd,
        )
        for tool in records
    ]
    return ClientTools(client, imported, lines)


def page(listed: ClientTools) -> RenderableType:
    """A heading with the totals, and a row for each tool."""
    titles = ["Tool…", "State", ">Tokens", ">Uses", "Last use", ">Cost", ">Saved"]
    return Group(line(_heading(listed), "bold"), table(titles, map(_row, listed.tools)))


def _standing(tool: ToolRecord, imported_calls: int, now: float, settings: Compress) -> Standing:
    if tool.calls and not tool.dormant_tokens:
        return Standing.AS_IT_IS
    if dormant_tools.kept_awake(tool.name, settings):
        return Standing.KEPT_AWAKE
    if dormant_tools.long_unused(tool, imported_calls, now):
        return Standing.DORMANT
    return Standing.IN_USE if tool.used_at else Standing.NEW


def _heading(listed: ClientTools) -> str:
    declared = [tool for tool in listed.tools if tool.tokens and tool.state is not Standing.GONE]
    whole = sum(tool.tokens for tool in declared)
    if not whole:
        return f"{listed.client}: known from {counted(listed.imported_calls, 'imported call')}, which give no sizes"
    dormant = [tool for tool in listed.tools if tool.state is Standing.DORMANT]
    spared = sum(tool.tokens - (tool.dormant_tokens or 0) for tool in dormant)
    paid, saved = sum(tool.usd for tool in listed.tools), sum(tool.saved_usd for tool in listed.tools)
    return (
        f"{listed.client}: {counted(len(declared), 'tool')} of {tokens(whole)} tokens, "
        f"{tokens(whole - spared)} with {len(dormant)} dormant; about {dollars(paid)} paid and {dollars(saved)} saved"
    )


def _row(tool: ToolLine) -> list[str]:
    size = tokens(tool.tokens) if tool.tokens else ""
    if tool.state is Standing.DORMANT:
        size = f"{size} → {tokens(tool.dormant_tokens or 0)}"
    last_use = ago(tool.last_used_at) if tool.last_used_at else "never"
    paid = dollars(tool.usd) if tool.calls else ""
    saved = dollars(tool.saved_usd) if tool.dormant_calls else ""
    return [tool.name, tool.state, size, f"{tool.uses:,}", last_use, paid, saved]
