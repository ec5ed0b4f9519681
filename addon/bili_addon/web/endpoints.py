"""What a proxy serves about itself. `health`, `status` and `stats` need no secret, so they hold no text."""

import asyncio
import os
import sqlite3
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from aiohttp import web

from bili_addon.reports import totals
from bili_addon.reports.data import as_data
from bili_addon.reports.health import Health, judge
from bili_addon.service import Service
from bili_addon.store import conversations, database
from bili_addon.store.workers import in_thread
from bili_addon.web import dashboard

_CODE = Path(__file__).parents[1]


def mount(app: web.Application, service: Service) -> None:
    own = _Own(service)

    async def health(_: web.Request) -> web.Response:
        return web.json_response({"ok": True, **own.identity, "blindTunnels": service.activity.tunnels})

    async def status(_: web.Request) -> web.Response:
        return web.json_response(await own.status())

    async def stats(_: web.Request) -> web.Response:
        return web.json_response(await own.stats())

    async def lanes() -> list[Health]:
        return [judge(await own.stats())]

    app.add_routes(web.get(f"/__bili/{handler.__name__}", handler) for handler in (health, status, stats))
    app.add_routes(dashboard.routes(lanes))


class _Own:
    """This proxy's account of itself."""

    def __init__(self, service: Service) -> None:
        self._service = service
        self.identity = {
            "version": _installed_version(),
            "pid": os.getpid(),
            "instanceId": service.lane.run,
            "lane": service.lane.name,
            "startedAt": service.activity.started_at,
        }

    async def status(self) -> dict[str, Any]:
        return self.identity | await asyncio.to_thread(self._on_disk) | {"inFlight": self._service.activity.in_flight}

    async def stats(self) -> dict[str, Any]:
        service = self._service
        stats: dict[str, Any] = await self.status() | {"totals": None, "sessions": []}
        await service.pipeline.caught_up()
        try:
            stats |= await in_thread(self._ledger)
        except database.StoreError as error:
            service.activity.warn(error.warning)
        return stats | service.activity.snapshot() | {"unmatchedProviders": service.config.unmatched_providers()}

    def _on_disk(self) -> dict[str, Any]:
        """An install from a git URL or a checkout changes the code without changing the version."""
        installed = _installed_version()
        changed = max((file.stat().st_mtime for file in _CODE.rglob("*.py")), default=0)
        stale = installed != self.identity["version"] or changed > self._service.activity.started_at
        return {"diskVersion": installed, "stale": stale}

    def _ledger(self, db: sqlite3.Connection) -> dict[str, Any]:
        run = self._service.lane.run
        found = ((conversations.get(db, name), sums) for name, sums in totals.by_conversation(db, run).items())
        listed = [_without_text(conversation, sums) for conversation, sums in found if conversation]
        return {"totals": as_data(totals.of(db, "run", run)), "sessions": listed}


def _without_text(conversation: conversations.Conversation, sums: totals.Totals) -> dict[str, Any]:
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
        "needsCompaction": bool(status and status.needs_compaction),
    }


def _installed_version() -> str | None:
    try:
        return version("bili-launch")
    except PackageNotFoundError:  # Uninstalled, or half-way through an upgrade.
        return None
