"""What a proxy serves about itself. `health`, `status`, `stats` and `line` need no secret, so they hold no text."""

import asyncio
import os
import sqlite3
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from aiohttp import web
from cachetools.func import ttl_cache

from bili_addon.reports import selection, sessions, totals
from bili_addon.reports.data import as_data
from bili_addon.reports.health import Health, judge
from bili_addon.reports.line import status_line
from bili_addon.reports.sessions import Overview
from bili_addon.service import Service
from bili_addon.store import conversations, database
from bili_addon.store.workers import in_thread
from bili_addon.web import dashboard

_CODE = Path(__file__).parents[1]
_SECONDS_BETWEEN_CHECKS = 30  # of the installed code, for what is polled


def mount(app: web.Application, service: Service) -> None:
    """Add a proxy's own endpoints, and the dashboard."""
    own = _Own(service)

    async def health(_: web.Request) -> web.Response:
        return web.json_response({"ok": True, **own.identity, "blindTunnels": service.activity.tunnels})

    async def status(_: web.Request) -> web.Response:
        return web.json_response(await own.status())

    async def stats(_: web.Request) -> web.Response:
        return web.json_response(await own.stats())

    async def line(_: web.Request) -> web.Response:
        return web.json_response(await own.line())

    async def lanes() -> list[Health]:
        return [await own.health()]

    app.add_routes(web.get(f"/__bili/{handler.__name__}", handler) for handler in (health, status, stats, line))
    app.add_routes(dashboard.routes(lanes, service.pipeline.caught_up))


class _Own:
    """This proxy's account of itself."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self._lately_on_disk = ttl_cache(1, _SECONDS_BETWEEN_CHECKS)(self._on_disk)
        self.identity = {
            "version": _installed_version(),
            "pid": os.getpid(),
            "instanceId": service.lane.run,
            "lane": service.lane.name,
            "startedAt": service.activity.started_at,
        }

    async def status(self) -> dict[str, Any]:
        """Which code this process runs, and whether newer is installed."""
        return self.identity | await asyncio.to_thread(self._on_disk) | {"inFlight": self._service.activity.in_flight}

    async def stats(self) -> dict[str, Any]:
        """The status, the traffic counters, and the ledger's sums for this launch."""
        service = self._service
        stats: dict[str, Any] = {"totals": None, "sessions": []}
        await service.pipeline.caught_up()
        try:
            stats |= await in_thread(self._ledger)
        except database.StoreError as error:
            service.activity.warn(error.warning)
        return stats | await self.status() | self._traffic()

    async def health(self) -> Health:
        """Whether this proxy is working. It reads no ledger, so it is cheap to poll."""
        return judge(self.identity | await asyncio.to_thread(self._lately_on_disk) | self._traffic())

    async def line(self) -> dict[str, Any]:
        """The status line of this launch's main conversation, and the number of its folds."""
        proxies = [await self.health()]
        try:
            overview = await in_thread(lambda db: self._overview(db, proxies))
        except database.StoreError as error:
            overview = Overview(proxies, None, store_error=str(error))
        folds = overview.session.totals.folds if overview.session else 0
        return {"instanceId": self._service.lane.run, "line": status_line(overview), "folds": folds}

    def _traffic(self) -> dict[str, Any]:
        unmatched = {"unmatchedProviders": self._service.config.unmatched_providers()}
        return self._service.activity.snapshot() | unmatched

    def _overview(self, db: sqlite3.Connection, proxies: list[Health]) -> Overview:
        main = selection.of_launch(db, self._service.lane.run)
        return sessions.overview(db, proxies, main) if main else Overview(proxies, None)

    def _on_disk(self) -> dict[str, Any]:
        """Whether the installed code is newer. An install from git or a checkout does not change the version."""
        installed = _installed_version()
        changed = max((file.stat().st_mtime for file in _CODE.rglob("*.py")), default=0)
        stale = installed != self.identity["version"] or changed > self._service.activity.started_at
        return {"diskVersion": installed, "stale": stale}

    def _ledger(self, db: sqlite3.Connection) -> dict[str, Any]:
        """This launch's sums, in all and by conversation."""
        run = self._service.lane.run
        found = ((conversations.get(db, name), sums) for name, sums in totals.by_conversation(db, run).items())
        listed = [_without_text(conversation, sums) for conversation, sums in found if conversation]
        return {"totals": as_data(totals.of(db, "run", run)), "sessions": listed}


def _without_text(conversation: conversations.Conversation, sums: totals.Totals) -> dict[str, Any]:
    """A conversation as `stats` lists it."""
    status = conversation.status
    return {
        **as_data(sums),
        "id": conversation.id,
        "protocol": conversation.protocol,
        "lastModel": conversation.model,
        "lastSeen": conversation.seen_at,
        "requests": sums.calls,
        "contextTokens": status and status.context,
        "contextWindow": status and status.ledgers.window,
        "blocks": status and status.blocks,
        "parent": conversation.parent,
        "clientSession": conversation.session,
        "fallback": status and status.fallback,
        "needsCompaction": bool(status and status.needs_compaction),
    }


def _installed_version() -> str | None:
    try:
        return version("bili-launch")
    except PackageNotFoundError:  # Uninstalled, or half-way through an upgrade.
        return None
