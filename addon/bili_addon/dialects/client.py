"""The form that each client's module fills in. Every field but the name is optional."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from bili_addon.fold.actions import Verb
from bili_addon.fold.history import Json


class Sent(NamedTuple):
    """What a request says about itself, apart from its history."""

    headers: Mapping[str, str]
    fields: Json

    def header(self, name: str) -> str:
        return self.headers.get(name, "")

    def field(self, *path: str) -> str:
        """The text under these nested keys of the body. Empty if there is none."""
        value: object = self.fields
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return str(value) if isinstance(value, (str, int)) else ""


@dataclass(frozen=True)
class Session:
    """A client's own account of which session a request belongs to."""

    key: str = ""  # tells this session from others; stored conversations are named after it
    resumable: str = ""  # what the client's resume command takes, where that is not the key
    is_subagent: bool = False
    shares_key: bool = True  # whether a sub-agent has its parent's key
    agent: str = ""  # tells apart sub-agents that share it
    agent_name: str = ""  # what to call a sub-agent that may begin with a copy of its parent's history
    parent_key: str = ""  # for a sub-agent with a key of its own
    is_aside: bool = False  # the reply will not join the history: a title, a classifier, a compaction


@dataclass(frozen=True)
class Compaction:
    """When a client compacts by itself: at the first of these limits that its reported usage reaches."""

    share: float = 1  # of the window
    reserve: int = 0  # tokens below the window
    largest_window: int | None = None  # that it uses, whatever the model takes
    large: tuple[int, "Compaction"] | None = None  # the size of window from which another rule holds, and that rule

    def point(self, window: int) -> int:
        if self.large and window >= self.large[0]:
            return self.large[1].point(window)
        window = min(window, self.largest_window or window)
        # Nobody runs a client whose reserve takes most of the window; they lower the reserve.
        return max(min(int(window * self.share), window - self.reserve), window // 2)


@dataclass(frozen=True)
class Markup:
    """What a client writes into a history in its own name. All but `tags` are regular expressions.

    Unless a field says otherwise they are matched at the start of a text, and `.` also matches a line break.
    Those that find what a person said have one group, which holds the words.
    """

    # Messages in the user's role
    tags: tuple[str, ...] = ()  # elements that it adds before or after what the user typed
    notices: tuple[str, ...] = ()  # it wrote the message, or passes on another program's
    handovers: tuple[str, ...] = ()  # its summary of the history that it has compacted
    skills: tuple[str, ...] = ()  # the text of a skill; what matches names the skill
    headings: tuple[str, ...] = ()  # a tool's output follows, in this block or else in the next
    weak_headings: tuple[str, ...] = ()  # the same, but a person might type them: they count only after a call
    side_requests: tuple[str, ...] = ()  # it asks for a reply that will not join the history
    wrappers: tuple[str, ...] = ()  # the whole message is a frame around the user's words
    commands: tuple[str, ...] = ()  # a slash command that the next block expands; the groups are what was typed

    # Tools' results
    quotes: tuple[str, ...] = ()  # the result passes on what the user typed, such as the reason for a refusal
    closing_quotes: tuple[str, ...] = ()  # the same, searched for, and ending with the result
    appendices: tuple[str, ...] = ()  # a line that begins instructions added to the end of a result
    appendix_ends: tuple[str, ...] = ()  # plain text
    placeholders: tuple[str, ...] = ()  # stands for a result that the model is believed to see already
    task_numbers: tuple[str, ...] = ()  # gives the id of a task that the call has put on the task list

    # Reminders and system messages. These are searched for in the opening, and `.` stays within a line.
    instructions: tuple[str, ...] = ()  # a file of instructions; the rest of the line names it
    topics: Mapping[str, str] = field(default_factory=dict)  # with the topic of which only the newest holds
    passing: tuple[str, ...] = ()  # only says how things stood at the time


@dataclass(frozen=True)
class Client:
    name: str  # its command, and its row in the launcher
    user_agent: str = ""  # a regular expression for the start of that header
    # Whether a request with another user agent is this client's all the same, as behind a gateway.
    sent_it: Callable[[Sent], bool] | None = None
    session: Callable[[Sent], Session] = lambda _: Session()
    # Tools whose purpose their arguments do not show. Case and underscores in a name do not count.
    # A name that other programs may use too is followed by an argument that the call must have, as in `ask.questions`.
    tools: Mapping[str, Verb] = field(default_factory=dict)
    markup: Markup = Markup()
    compaction: Compaction | None = None
    drops_unfinished_items: bool = False  # on Responses, it keeps only the items whose `done` event it got
    resume: str = ""  # its arguments to resume `{session}`
    resume_last: str = ""  # and to resume the folder's newest session

    def compaction_point(self, window: int) -> int | None:
        """The reported prompt size at which the client alone compacts. None if that is not known."""
        return self.compaction.point(window) if self.compaction else None

    def resume_arguments(self, session: str = "") -> list[str]:
        """The arguments that resume this session, or failing that the newest. Empty if the client has none."""
        template = self.resume if session and self.resume else self.resume_last
        return [word.format(session=session) for word in template.split()]


def any_of(patterns: list[str], flags: int = re.DOTALL) -> re.Pattern[str]:
    """One pattern that matches what any of these does, and nothing if there are none."""
    return re.compile("|".join(f"(?:{pattern})" for pattern in dict.fromkeys(patterns)) or "(?!)", flags)
