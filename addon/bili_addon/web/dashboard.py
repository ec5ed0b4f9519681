"""The dashboard's page, and the routes that give it data. The page itself holds none."""

import json
import sqlite3
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from bili_addon.fold.arguments import Refused
from bili_addon.reports import cache, selection
from bili_addon.reports.data import as_data
from bili_addon.reports.health import Health
from bili_addon.reports.selection import NotFound
from bili_addon.reports.wording import store_trouble
from bili_addon.store import conversations
from bili_addon.store.conversations import Conversation
from bili_addon.store.database import StoreError
from bili_addon.store.workers import in_thread
from bili_addon.transport.replies import error_reply
from bili_addon.web import figures, reading
from bili_addon.web.lists import LISTED, Lists, heading
from bili_addon.web.query import BadQuery, Query

type Report = Callable[[sqlite3.Connection, Query], Any]
type ReportOnOne = Callable[[sqlite3.Connection, Conversation, Query], Any]
type CatchUp = Callable[[], Awaitable[object]]

_STATIC = Path(__file__).with_name("static")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src 'self' data:; "
        "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}
_STATUSES = {BadQuery: 400, NotFound: 404, Refused: 404}
_ON_ONE: dict[str, ReportOnOne] = {
    "": heading,
    "/detail": figures.detail,
    "/blocks": reading.blocks,
    "/tasks": reading.tasks,
    "/fold": reading.fold,
    "/search": reading.search,
    "/original": reading.original,
    "/show": reading.show,
}


def routes(lanes: Callable[[], Awaitable[list[Health]]], catch_up: CatchUp | None = None) -> list[web.RouteDef]:
    """`catch_up` has the proxies store their newest requests. Asking a proxy for its `stats`, as `lanes` may, does."""

    async def overview(_: web.Request) -> web.Response:
        return _json(json.dumps({"lanes": as_data(await lanes())}))

    async def view(request: web.Request) -> web.Response:
        await (catch_up or lanes)()
        return await _answer(partial(_on_one, reading.view), request)

    lists = Lists()
    files = {f"/assets/{file.name}": file for file in _STATIC.iterdir()}
    files |= dict.fromkeys(("/", "/__bili/"), _STATIC / "index.html")
    reports: dict[str, Report] = {
        "sessions": lists.sessions,
        "project": lists.project,
        "project/search": reading.search_project,
        "cache-report": _cache_report,
    }
    reports |= {f"sessions/{{session}}{path}": partial(_on_one, report) for path, report in _ON_ONE.items()}
    return [
        web.get("/__bili/overview", overview),
        web.get("/__bili/sessions/{session}/view", view),
        *(web.get(path, partial(_file, file)) for path, file in files.items()),
        *(web.get(f"/__bili/{path}", partial(_answer, report)) for path, report in reports.items()),
    ]


async def _file(file: Path, _: web.Request) -> web.Response:
    return web.Response(body=file.read_bytes(), content_type=_TYPES[file.suffix], charset="utf-8", headers=_HEADERS)


async def _answer(report: Report, request: web.Request) -> web.Response:
    """Run a report in a thread. Its failures are worded as the terminal words them."""
    query = Query({**request.query, **request.match_info})
    try:
        return _json(await in_thread(lambda db: json.dumps(report(db, query), default=as_data, separators=(",", ":"))))
    except (BadQuery, NotFound, Refused) as error:
        return error_reply(_STATUSES.get(type(error), 404), str(error).replace("search_context", "a search"))
    except StoreError as error:
        return error_reply(503, store_trouble(error))


def _json(text: str) -> web.Response:
    return web.json_response(text=text, headers=_HEADERS)


def _on_one(report: ReportOnOne, db: sqlite3.Connection, query: Query) -> Any:
    return report(db, selection.named(db, query.text("session")), query)


def _cache_report(db: sqlite3.Connection, query: Query) -> Any:
    """The text of `bili cache`, for one conversation or for the newest."""
    from bili_addon.reports import layout, pages  # Few proxies are ever asked, so the rest need not load rich.

    chosen = [selection.named(db, query["session"])] if "session" in query else conversations.recent(db, LISTED)
    drawn = {each.id: pages.cache_report(cache.report(db, each.id), "full" in query) for each in chosen}
    return {"reports": [{"id": name, "report": layout.as_text(page)} for name, page in drawn.items()]}
