"""Tells what a client wrote from what a person typed, by the wordings of all known clients.

Missing a wording costs tokens at worst. Claiming too much would make the view false, so every pattern is tied to the
start or the end of a text.
"""

import json
import re
from collections.abc import Callable, Iterable
from contextlib import suppress

from bili_addon.dialects.client import Markup, any_of
from bili_addon.dialects.registry import CLIENTS
from bili_addon.fold.dialect import Origin, Reading

# Part of the stored format: what stands in these tags is left out of a history's hash, and a message that holds nothing
# else gets no ref. Never change this list. A client's further tags go into its own `Markup.tags`.
_UNHASHED_TAGS = (
    *("system-reminder", "environment_context", "environment_details", "session_context", "user_instructions"),
    *("turn_aborted", "current_datetime", "system"),
)
_UNHASHED = re.compile(f"<({'|'.join(_UNHASHED_TAGS)})>")

_LONGEST_TAG = 60  # characters, here and below
_OPENING = 300  # within which a reminder says what it is
_LONGEST_APPENDIX = 40_000


def _all(field: Callable[[Markup], Iterable[str]]) -> list[str]:
    return [pattern for client in CLIENTS.values() for pattern in field(client.markup)]


_TAGS = "|".join(dict.fromkeys([*_UNHASHED_TAGS, *_all(lambda markup: markup.tags)]))
_LEADING = re.compile(rf"(?:\s*<({_TAGS})(?: [^<>]*)?>.*?</\1>)*", re.DOTALL)
_TRAILING = re.compile(rf"</((?!system>)(?:{_TAGS}))>\Z")  # people end their own prompts on </system>

_SKILL = any_of(_all(lambda markup: markup.skills))
_NOTICE = any_of(_all(lambda markup: (*markup.notices, *markup.skills)))
_SIDE_REQUEST = any_of(_all(lambda markup: markup.side_requests))
_HANDOVER = any_of(_all(lambda markup: markup.handovers))
_HEADING = any_of(_all(lambda markup: markup.headings))
_HEADING_AFTER_A_CALL = any_of(_all(lambda markup: (*markup.headings, *markup.weak_headings)))
_WRAPPER = any_of(_all(lambda markup: markup.wrappers))
_COMMAND = any_of(_all(lambda markup: markup.commands))
_QUOTE = any_of(_all(lambda markup: markup.quotes))
_CLOSING_QUOTE = any_of(_all(lambda markup: markup.closing_quotes))
_PLACEHOLDER = any_of(_all(lambda markup: markup.placeholders))
_PASSING = any_of(_all(lambda markup: markup.passing), re.NOFLAG)

_INSTRUCTIONS = any_of(_all(lambda markup: markup.instructions)).pattern
_NAMED_TOPICS = {pattern: name for client in CLIENTS.values() for pattern, name in client.markup.topics.items()}
# With no name given, the words that matched are the name.
_TOPICS = {re.compile(pattern): name for pattern, name in (_NAMED_TOPICS | {f"(?:{_INSTRUCTIONS}).*": ""}).items()}
_MODES = any_of([pattern for pattern, name in _NAMED_TOPICS.items() if name == "mode"]).pattern
_APPENDIX = any_of(
    [
        rf"^<system-reminder>\s*(?:{_INSTRUCTIONS}|.{{0,40}}(?:{_MODES}))",
        *(f"^{pattern}" for pattern in _all(lambda markup: markup.appendices)),
    ],
    re.MULTILINE,
)
_APPENDIX_ENDS = ("</system-reminder>", *_all(lambda markup: markup.appendix_ends))


def own_words(text: str) -> str:
    """A user message without the tags that its hash leaves out, wherever they stand."""
    pieces, start, unclosed = [], 0, set()
    for opening in _UNHASHED.finditer(text):
        tag = opening[1]
        if opening.start() < start or tag in unclosed:
            continue
        closing = f"</{tag}>"
        end = text.find(closing, opening.end())
        if end < 0:
            unclosed.add(tag)
        else:
            pieces.append(text[start : opening.start()])
            start = end + len(closing)
    return "".join([*pieces, text[start:]]).strip()


def _as_typed(text: str) -> str:
    """A message without the client's tags at its ends. Those in the middle stay, since the user may have typed them."""
    if leading := _LEADING.match(text):
        text = text[leading.end() :]
    end = len(text.rstrip())
    while closing := _TRAILING.search(text, max(end - _LONGEST_TAG, 0), end):
        start = text.rfind(f"<{closing[1]}", 0, end)
        if start < 0:
            break
        end = start
        while end and text[end - 1].isspace():
            end -= 1
    return text[:end].strip()


def read_message(text: str, after_a_call: bool = False) -> Reading:
    """Where a text in the user's role came from. `after_a_call` says that it answers a tool call written in text."""
    bare = _as_typed(text)
    if command := _COMMAND.match(text.lstrip()):
        return Reading(Origin.COMMAND, " ".join(filter(None, command.groups())).strip())
    if wrapped := _WRAPPER.fullmatch(bare or text.strip()):
        return Reading(Origin.PERSON, _words(wrapped))
    if heading := (_HEADING_AFTER_A_CALL if after_a_call else _HEADING).match(bare):
        output = bare[heading.end() :].strip()
        return Reading(Origin.OUTPUT, words_in_result(output)) if output else Reading(Origin.HEADING)
    if not bare or _NOTICE.match(bare) or _NOTICE.match(text):
        return Reading(Origin.CLIENT)
    return Reading(Origin.HANDOVER if _HANDOVER.match(bare) else Origin.UNMARKED, bare)


def words_in_result(result: str) -> str:
    """What the user typed, where a client passes that on at the start or the end of a tool's result."""
    if heading := _HEADING.match(result):
        result = result[heading.end() :].lstrip()
    quotes = [_QUOTE.match(result)]
    if not quotes[0] and result[-_LONGEST_TAG:].rstrip().endswith((">", "]")):
        quotes = list(_CLOSING_QUOTE.finditer(result, max(len(result) - _LONGEST_APPENDIX, 0)))
    return "\n\n".join(_as_typed(_words(quote)) for quote in quotes if quote)


def _words(found: re.Match[str]) -> str:
    """The group that holds a person's words, decoded if it is a string in JSON."""
    if not found.lastindex:
        return ""
    words = found[found.lastindex].strip()
    if found.string.startswith("{"):
        with suppress(ValueError):
            return str(json.loads(words))
    return words


def is_side_request(text: str) -> bool:
    """Whether the client wrote this message to get a reply that it will not keep, such as a suggested next prompt."""
    return bool(_SIDE_REQUEST.match(text))


def skill_in(text: str) -> str:
    """What names the skill that this message loads, if it loads one."""
    return found[0] if (found := _SKILL.match(text)) else ""


def topic_of(reminder: str) -> str:
    """What a reminder governs until another replaces it. Empty for most, which matter only when they come."""
    opening = reminder[:_OPENING].lstrip()
    for pattern, name in _TOPICS.items():
        if found := pattern.search(opening):
            return name or found[0]
    return ""


def is_passing(instruction: str) -> bool:
    """Whether a system message only says how things stood at the time."""
    return bool(_PASSING.search(instruction[:_OPENING]))


def is_placeholder(result: str) -> bool:
    """Whether the client left out what was asked for, believing that the model still sees an earlier copy."""
    return bool(_PLACEHOLDER.match(result))


def appendix(result: str) -> str:
    """What clients append to a result: a folder's instructions, or what the user typed while the tool ran.

    A file could end on the same words, so they are never moved into the user's role.
    """
    if not result[-_LONGEST_TAG:].rstrip().endswith(_APPENDIX_ENDS):
        return ""
    found = _APPENDIX.search(result, max(len(result) - _LONGEST_APPENDIX, 0))
    return result[found.start() :].rstrip() if found else ""
