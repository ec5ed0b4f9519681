"""The dashboard's page, and the endpoints that give it conversations. The page itself holds no data."""

import json
import sqlite3
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web

from bili_addon.fold.arguments import Refused
from bili_addon.fold.restore import restore
from bili_addon.fold.search import search
from bili_addon.reports import cache, sessions, totals
from bili_addon.reports.contents import Contents
from bili_addon.reports.data import as_data
from bili_addon.reports.health import Health
from bili_addon.reports.selection import NotFound, by_prefix
from bili_addon.store import conversations
from bili_addon.store.conversations import Conversation
from bili_addon.store.database import StoreError
from bili_addon.store.workers import in_thread
from bili_addon.transport.replies import error_reply

type Query = Mapping[str, str]
type Report = Callable[[sqlite3.Connection, Query], Any]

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
_LISTED, _HITS = 200, 50
_PAGE_LENGTH = 30_000  # characters


def routes(lanes: Callable[[], Awaitable[list[Health]]]) -> list[web.RouteDef]:
    async def overview(_: web.Request) -> web.Response:
        return _json(json.dumps({"lanes": as_data(await lanes())}))

    files = {f"/assets/{file.name}": file for file in _STATIC.iterdir()}
    files |= dict.fromkeys(("/", "/__bili/"), _STATIC / "index.html")
    reports: dict[str, Report] = {"sessions": _sessions, "cache-report": _cache_report}
    reports |= {f"sessions/{{session}}/{name}": partial(_about_one, report) for name, report in _OF_ONE.items()}
    return [
        web.get("/__bili/overview", overview),
        *(web.get(path, partial(_file, file)) for path, file in files.items()),
        *(web.get(f"/__bili/{path}", partial(_answer, report)) for path, report in reports.items()),
    ]


async def _file(file: Path, _: web.Request) -> web.Response:
    return web.Response(body=file.read_bytes(), content_type=_TYPES[file.suffix], charset="utf-8", headers=_HEADERS)


async def _answer(report: Report, request: web.Request) -> web.Response:
    query = {**request.query, **request.match_info}
    try:
        return _json(await in_thread(lambda db: json.dumps(report(db, query), separators=(",", ":"))))
    except (NotFound, Refused) as error:
        return error_reply(404, str(error))
    except StoreError as error:
        return error_reply(503, str(error))


def _json(text: str) -> web.Response:
    return web.json_response(text=text, headers=_HEADERS)


def _sessions(db: sqlite3.Connection, _: Query) -> Any:
    return as_data({"totals": totals.overall(db), "sessions": sessions.listing(db, conversations.recent(db, _LISTED))})


def _cache_report(db: sqlite3.Connection, query: Query) -> Any:
    from bili_addon.reports import layout, pages  # Few proxies are ever asked, so the rest need not load rich.

    chosen = [_named(db, query)] if "session" in query else conversations.recent(db, _LISTED)
    drawn = {each.id: pages.cache_report(cache.report(db, each.id), "full" in query) for each in chosen}
    return {"reports": [{"id": name, "report": layout.as_text(page)} for name, page in drawn.items()]}


def _named(db: sqlite3.Connection, query: Query) -> Conversation:
    return conversations.get(db, query["session"]) or by_prefix(conversations.recent(db), query["session"])


def _about_one(
    report: Callable[[sqlite3.Connection, Conversation, Query], Any], db: sqlite3.Connection, query: Query
) -> Any:
    return report(db, _named(db, query), query)


def _detail(db: sqlite3.Connection, conversation: Conversation, _: Query) -> Any:
    detail = as_data({"session": sessions.one(db, conversation), "cache": cache.report(db, conversation.id)})
    return detail | {"timeline": vars(cache.timeline(db, conversation.id))}


def _blocks(db: sqlite3.Connection, conversation: Conversation, _: Query) -> Any:
    contents = Contents(db, conversation.id)
    return as_data({"summaries": contents.summaries(), "checkpoint": contents.view.checkpoint})


def _view(db: sqlite3.Connection, conversation: Conversation, _: Query) -> Any:
    return as_data({"passages": Contents(db, conversation.id).seen()})


def _search(db: sqlite3.Connection, conversation: Conversation, query: Query) -> Any:
    return as_data({"hits": search(Contents(db, conversation.id).originals, query.get("q", ""), _HITS)})


def _show(db: sqlite3.Connection, conversation: Conversation, query: Query) -> Any:
    page = query.get("page", "1")
    if not page.isdecimal():
        raise Refused("`page` must be a whole number")
    originals = Contents(db, conversation.id).originals
    return as_data(restore(originals, query.get("ref", ""), length=_PAGE_LENGTH, page=int(page[:9])))


_OF_ONE = {"detail": _detail, "blocks": _blocks, "view": _view, "search": _search, "show": _show}
