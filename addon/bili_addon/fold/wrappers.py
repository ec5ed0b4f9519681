"""Telling the user's words from what clients wrap around them, and finding them inside tool results."""

import re

_CLIENT_TAGS = (
    "system-reminder|environment_context|environment_details|session_context|user_instructions|turn_aborted|"
    "current_datetime|system"
)
_CLIENT_TAG = re.compile(f"<({_CLIENT_TAGS})>")

_LEADING = re.compile(rf"(?:\s*<({_CLIENT_TAGS})>.*?</\1>)*", re.DOTALL)
_TRAILING = re.compile(rf"</((?!system>)(?:{_CLIENT_TAGS}))>\Z")  # people end their own prompts on </system>
_INTERJECTION = re.compile(r"<system-reminder>\s*The user sent ")
_LONGEST_TAG, _LONGEST_INTERJECTION = 40, 8000


def own_words(text: str) -> str:
    """A user message without what the client wrapped in tags of its own."""
    pieces, start, unclosed = [], 0, set()
    for opening in _CLIENT_TAG.finditer(text):
        if opening.start() < start or opening[1] in unclosed:
            continue
        end = text.find(f"</{opening[1]}>", opening.end())
        if end < 0:
            unclosed.add(opening[1])
        else:
            pieces.append(text[start : opening.start()])
            start = end + len(opening[1]) + 3
    return "".join([*pieces, text[start:]]).strip()


def as_typed(text: str) -> str:
    """For showing a message again. Only wrappers at its ends go, since the user may have typed such tags too."""
    text = text[leading.end() if (leading := _LEADING.match(text)) else 0 :].strip()
    while (closing := _TRAILING.search(text[-_LONGEST_TAG:])) and (start := text.rfind(f"<{closing[1]}>")) >= 0:
        text = text[:start].rstrip()
    return text


def interjection(result: str) -> str:
    """What the user typed while a tool ran, which Claude Code appends to the result.

    A file could end on the same words, so they are never moved into the user's role.
    """
    ending = result[-_LONGEST_INTERJECTION:].rstrip()
    found = _INTERJECTION.search(ending) if ending.endswith("</system-reminder>") else None
    return ending[found.start() :] if found else ""
