"""The MCP server. An agent reads what it serves, so other projects' conversations stay out of reach unless allowed."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from importlib.metadata import version
from typing import Annotated

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ImageContent, TextContent, ToolAnnotations
from pydantic import Field

from bili_addon.fold.arguments import Refused
from bili_addon.fold.restore import LONGEST_PAGE, restore, split_target
from bili_addon.fold.search import NO_MATCH, find, fitted, listed
from bili_addon.fold.search.periods import EXAMPLES
from bili_addon.reports import layout, pages, selection, sessions
from bili_addon.store import codec, conversations, database
from bili_addon.store.conversations import Conversation
from bili_addon.store.library import Library
from bili_addon.wire.media import is_remote
from bili_launcher.overview import proxies
from bili_launcher.reporting import choose, project

_LISTED = 20  # conversations
_BYTES_A_HIT = 800
_REFS = (
    "A message (m00042), a range (m00042-m00050) or a summary (b3), perhaps after its conversation: 1a2b3c4d:m00042."
)
_INSTRUCTIONS = (
    "Read-only access to coding conversations that went through bili, with all that was folded out of the model's view."
)

type Session = Annotated[str, Field(description="The start of a conversation's id. Empty: the present one.")]


def server(all_projects: bool) -> MCPServer:
    """The server, with tools that reach this project's conversations, or every project's."""
    tools = _Tools(all_projects)
    served = MCPServer("bili", instructions=_INSTRUCTIONS, version=version("bili-launch"), log_level="WARNING")
    hints = ToolAnnotations(read_only_hint=True, open_world_hint=False)
    for tool in (tools.search, tools.restore, tools.status, tools.sessions):
        served.add_tool(tool, annotations=hints, structured_output=False)
    return served


class _Tools:
    """Each public method is a tool, and its docstring is what the agent reads."""

    def __init__(self, all_projects: bool) -> None:
        self._all_projects = all_projects

    def search(
        self,
        query: str,
        session: Annotated[str, Field(description="The start of a conversation's id. Empty: all of them.")] = "",
        when: Annotated[str, Field(description=f"Only in this period, such as {EXAMPLES}.")] = "",
        limit: Annotated[int, Field(ge=1, le=100)] = 12,
    ) -> str:
        """Find lines in conversations by keyword, identifier, path or question. Gives each with its date, and with the
        ref that `restore` takes."""
        with self._opened(session) as (db, reachable):
            found = find(self._library(db, reachable[0].id if session else ""), query, limit, when)
        hits = [replace(hit, prefix=f"{hit.conversation[:8]}:") for hit in found.hits]
        return codec.storable(listed(fitted(hits, _BYTES_A_HIT * limit))) or NO_MATCH

    def restore(
        self,
        ref: Annotated[str, Field(description=_REFS)],
        session: Session = "",
        lines: Annotated[str, Field(description="Only these lines, as 10-40.")] = "",
        pattern: Annotated[str, Field(description="Only lines with this text.")] = "",
        page: int = 1,
    ) -> list[TextContent | ImageContent]:
        """Give back an original exactly, a page at a time."""
        conversation, target = split_target(ref)
        with self._opened(conversation or session) as (db, reachable):
            line, _ = self._library(db, reachable[0].id).line()
            found = restore(line, target, length=LONGEST_PAGE, page=page, lines=lines, pattern=pattern)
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
            overview = (
                sessions.overview(db, proxies(), reachable[0]) if reachable else sessions.Overview(proxies(), None)
            )
        return layout.as_text(pages.status(overview))

    def sessions(self) -> str:
        """List the newest conversations, with their ids."""
        with self._opened("") as (db, reachable):
            return layout.as_text(pages.sessions(sessions.listing(db, reachable[:_LISTED])))

    def _library(self, db: sqlite3.Connection, conversation: str) -> Library:
        """One conversation, or else all that are served."""
        if conversation:
            return Library.of_conversation(db, conversation)
        return Library.of_everything(db) if self._all_projects else Library.of_project(db, project())

    @contextmanager
    def _opened(self, prefix: str, needed: bool = True) -> Iterator[tuple[sqlite3.Connection, list[Conversation]]]:
        """The store and the conversations that are served; with a prefix, only the one that it names."""
        try:
            with database.opened() as db:
                reachable = conversations.recent(db) if self._all_projects else selection.in_project(db, project())
                if needed and not reachable:
                    raise ToolError(f"no conversation of the project {project()} is stored")
                yield db, [selection.by_prefix(reachable, prefix)] if prefix else _default_first(db, reachable)
        except (selection.NotFound, Refused, database.StoreError) as error:
            raise ToolError(codec.storable(str(error)).replace("search_context", "`search`")) from None


def _default_first(db: sqlite3.Connection, served: list[Conversation]) -> list[Conversation]:
    """The conversation that a command would choose, if it is served, and then the others."""
    with suppress(selection.NotFound):
        default, _ = choose(db, None)
        return sorted(served, key=lambda each: each.id != default.id)
    return served
