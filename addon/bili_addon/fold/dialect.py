"""What the kernel needs to know about clients. It asks through this interface, and never names a client itself."""

from typing import Any, Protocol

from bili_addon.fold.actions import Action


class Dialect(Protocol):
    def action_of(self, tool: str, arguments: dict[str, Any], /) -> Action:
        """What a call to one of the client's tools does."""

    def own_words(self, text: str, /) -> str:
        """A user message without what the client wrapped in tags of its own."""

    def as_typed(self, text: str, /) -> str:
        """A user message as it is shown again: only the client's wrappers at its ends are gone."""

    def is_untagged_injection(self, text: str, /) -> bool:
        """Whether the client wrote this message in the user's role, with no tag to say so."""

    def skill_in(self, text: str, /) -> str:
        """What names the skill that this message loads, if it loads one."""

    def topic_of(self, reminder: str, /) -> str:
        """What a reminder governs until another replaces it. Empty for most, which matter only when they come."""

    def is_passing(self, instruction: str, /) -> bool:
        """Whether a system message only says how things stood at the time."""

    def is_placeholder(self, result: str, /) -> bool:
        """Whether the client left out what was asked for, believing that the model still sees an earlier copy."""

    def appendix(self, result: str, /) -> str:
        """What the client appended to a result: a folder's instructions, or what the user typed while the tool ran."""

    def quotes_the_user(self, result: str, /) -> bool:
        """Whether a result's appendix holds the user's words."""
