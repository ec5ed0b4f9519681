"""The MCP server. An agent reads what it serves, so other projects' conversations stay out of reach unless allowed."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ImageContent, TextContent, ToolAnnotations
from pydantic import Field

from bili_addon.fold.arguments import Refused
from bili_addon.fold.restore import LONGEST_PAGE, restore
from bili_addon.fold.search import NO_MATCH, listed, search
from bili_addon.reports import layout, pages, selection, sessions
from bili_addon.reports.contents import Contents
from bili_addon.store import codec, conversations, database
from bili_addon.store.conversations import Conversation
from bili_addon.wire.media import is_remote
from bili_launcher.overview import proxies
from bili_launcher.reporting import project

_SEARCHED = _LISTED = 20  # conversations
_INSTRUCTIONS = (
    "Read-only access to coding conversations that went through bili, with all that was folded out of the model's view."
)

type Session = Annotated[str, Field(description="The start of a conversation's id. Empty: the newest.")]


def server(all_projects: bool) -> MCPServer:
    tools = _Tools(all_projects)
    served = MCPServer("bili", instructions=_INSTRUCTIONS, version=version("bili-launch"), log_level="WARNING")
    hints = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    for tool in (tools.search, tools.restore, tools.status, tools.sessions):
        served.add_tool(tool, annotations=hints, structured_output=False)
    return served


class _Tools:
    def __init__(self, all_projects: bool) -> None:
        self._all_projects = all_projects

    def search(
        self,
        query: str,
        session: Annotated[str, Field(description="The start of a conversation's id. Empty: the recent ones.")] = "",
        limit: Annotated[int, Field(ge=1, le=100)] = 12,
    ) -> str:
        """Find lines in conversations by keyword, identifier or path. Gives each with the ref that `restore` takes."""
        found = []
        with self._opened(session) as (db, reachable):
            for conversation in reachable[:_SEARCHED]:
                if limit > 0 and (hits := search(Contents(db, conversation.id).originals, query, limit)):
                    found.append(f"Conversation {conversation.short_id}\n{listed(hits)}")
                    limit -= len(hits)
        return codec.storable("\n\n".join(found)) or NO_MATCH

    def restore(
        self,
        ref: Annotated[str, Field(description="A message (m00042), a range (m00042-m00050) or a summary (b3).")],
        session: Session = "",
        lines: Annotated[str, Field(description="Only these lines, as 10-40.")] = "",
        pattern: Annotated[str, Field(description="Only lines with this text.")] = "",
        page: int = 1,
    ) -> list[TextContent | ImageContent]:
        """Give back an original exactly, a page at a time."""
        with self._opened(session) as (db, reachable):
            originals = Contents(db, reachable[0].id).originals
            found = restore(originals, ref, length=LONGEST_PAGE, page=page, lines=lines, pattern=pattern)
        texts = [codec.storable(found.text), f"[There is more: ask for page {page + 1}]" * found.more]
        images = [each for each in found.media if each.mime.startswith("image/") and not is_remote(each)]
        texts += [f"[{each.mime}, which cannot be shown here]" for each in found.media if each not in images]
        return [
            *(TextContent(text=text) for text in texts if text),
            *(ImageContent(data=image.data, mime_type=image.mime) for image in images),
        ]

    def status(self, session: Session = "") -> str:
        """Say whether bili is working, and give a conversation's window, budget and saving."""
        with self._opened(session, needed=False) as (db, reachable):
            current = sessions.one(db, reachable[0]) if reachable else None
        return layout.as_text(pages.status(sessions.Overview(proxies(), current)))

    def sessions(self) -> str:
        """List the newest conversations, with their ids."""
        with self._opened("") as (db, reachable):
            return layout.as_text(pages.sessions(sessions.listing(db, reachable[:_LISTED])))

    @contextmanager
    def _opened(self, prefix: str, needed: bool = True) -> Iterator[tuple[sqlite3.Connection, list[Conversation]]]:
        try:
            with database.opened() as db:
                reachable = conversations.recent(db) if self._all_projects else selection.in_project(db, project())
                if needed and not reachable:
                    raise ToolError(f"no conversation of the project {project()} is stored")
                yield db, [selection.by_prefix(reachable, prefix)] if prefix else reachable
        except (selection.NotFound, Refused, database.StoreError) as error:
            raise ToolError(codec.storable(str(error)).replace("search_context", "`search`")) from None
