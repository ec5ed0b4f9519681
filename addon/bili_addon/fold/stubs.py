"""The short forms of bulk. Each says what it stands for and gives the ref that restores it."""

import json
import re
from typing import Any

from bili_addon.fold.actions import Verb
from bili_addon.fold.history import Exchange, Kind, Part, Turn, label

BULK_BYTES = 480  # below this a stub saves too little
_LONGEST_ARGUMENT = 160
_ERROR_LINE = re.compile(r"\b(?:error|exception|failed|failure|fatal|panic|traceback)\b|[a-z]Error\b", re.IGNORECASE)
_DEFINITION = re.compile(
    r"^[ \t\d→:|]{0,16}(?:export |default |pub |async |static |abstract ){0,3}"
    r"(?:class|def|defp|defmodule|function|func|fn|interface|struct|enum|trait|type|const(?= [A-Z])) +([\w.]+)",
    re.MULTILINE,
)


def clip(text: str, length: int) -> str:
    """One line, from the start of the text."""
    line = " ".join(text[: 4 * length].split())
    return line if len(line) <= length and len(text) <= 4 * length else line[:length] + "…"


def outline(code: str, length: int = 240) -> str:
    names = ", ".join(dict.fromkeys(_DEFINITION.findall(code)))
    return names if len(names) <= length else names[:length].rpartition(",")[0] + ", …"


def error_lines(text: str, most: int) -> list[tuple[int, str]]:
    found = ((number, line) for number, line in enumerate(text.split("\n"), 1) if _ERROR_LINE.search(line[:400]))
    return [(number, clip(line, 200)) for (number, line), _ in zip(found, range(most), strict=False)]


def stubbed(turn: Turn, spare: frozenset[int] = frozenset()) -> dict[str, str]:
    """Edits that reduce a turn's bulk to stubs, but for the refs to spare. The assistant's prose is never edited."""
    edits: dict[str, str] = {}
    for exchange in turn.exchanges:
        call, result = exchange.call, exchange.result
        if result.nbytes > BULK_BYTES and result.ref not in spare and not result.stateful:
            edits[result.key] = f"{result_stub(exchange)}\n{turn.dialect.appendix(result.text)}".rstrip()
        keep = exchange.action.written if call.ref in spare else ""
        if call.nbytes > BULK_BYTES and (keep or call.ref not in spare) and not result.stateful:
            arguments = _shortened(call.arguments, keep)
            if arguments != call.arguments and result.ref not in spare:
                # The note goes in the result, because models copy what they find in their own turns.
                edits[call.key] = json.dumps(arguments, ensure_ascii=False)
                note = f"[This call ran with longer arguments than shown; they are in {label(call.ref)}]"
                edits[result.key] = f"{edits.get(result.key, result.text)}\n{note}"
    for part in turn.of(Kind.SAID, Kind.REMINDER):
        injected = part.kind is Kind.REMINDER or turn.dialect.is_untagged_injection(part.text)
        bulk = injected and part.nbytes > BULK_BYTES and not turn.dialect.topic_of(part.text)
        if (part.media or bulk) and part.ref not in spare:
            edits[part.key] = stub(part, "from the client" if injected else "from the user")
    return edits


def moved_to_head(turn: Turn) -> dict[str, str]:
    """Edits for a turn that stays behind the head. Repeated there, an old order would follow the one that ended it."""
    return {part.key: f"[The user's message {label(part.ref)} is in the folded history above]" for part in turn.typed}


def result_stub(exchange: Exchange) -> str:
    action, result = exchange.action, exchange.result
    origin = f"{result.tool} {clip(action.locator, 200)}".strip()
    if action.verb is Verb.READ and (names := outline(result.text)):
        return f"[Folded {label(result.ref)}: {origin}, {_size(result)}. Defines {names}]"
    errors = error_lines(result.text, 1) if action.verb is not Verb.READ or result.failed else []
    return stub(result, origin, "".join(f" Line {number}: {line}" for number, line in errors))


def stub(part: Part, origin: str, extra: str = "") -> str:
    text = part.text.strip()
    gist = f' "{clip(text, 70)} {" ".join(text[-70:].split())}"' if len(text) > 160 else f" {text}".rstrip()
    return f"[Folded {label(part.ref)}: {origin}, {'failed, ' if part.failed else ''}{_size(part)}.{gist}{extra}]"


def excerpt(part: Part, nbytes: int) -> str:
    """The head, error lines and tail of a text, within about `weight`."""
    text = part.text
    length = int(nbytes * len(text) / max(part.nbytes, 1))
    head, tail = text[: length * 5 // 10], text[len(text) - length * 3 // 10 :]
    head, tail = head.rpartition("\n")[0] or head, tail.partition("\n")[2] or tail
    first, last = head.count("\n") + 2, text.count("\n") - tail.count("\n")
    errors = error_lines(text[len(head) + 1 : len(text) - len(tail)], length // 1200)
    where = f', "lines": "{first}-{last}"' if first <= last else ""
    gap = (
        f"[Too large to show whole: {_size(part)}. For the middle, call decompress with "
        f'{{"blockId": "{label(part.ref)}"{where}}}, or give it a "pattern".'
    )
    listed = "".join(f"\nLine {first + number - 1}: {line}" for number, line in errors)
    return f"{head}\n{gap}{' Errors there:' if errors else ''}{listed}]\n{tail}"


def _size(part: Part) -> str:
    sizes = [f"{part.text.count('\n') + 1} lines, {len(part.text):,} characters"] if part.text else []
    return ", ".join(sizes + [media.mime for media in part.media])


def _shortened(value: Any, keep: str) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item, keep) for key, item in value.items()}
    if isinstance(value, list):
        return [_shortened(item, keep) for item in value]
    if isinstance(value, str) and len(value) > 2 * _LONGEST_ARGUMENT and not (keep and _holds(value, keep)):
        return value[:_LONGEST_ARGUMENT] + "…"
    return value


def _holds(value: str, written: str) -> bool:
    return value in written or "*** Begin Patch" in value or "*** Update File" in value
