"""The short forms of bulk. Each says what it stands for and gives the ref that restores it."""

import json
import re
from itertools import islice

from bili_addon.fold.actions import Verb, leaves
from bili_addon.fold.history import Exchange, Kind, Part, Turn, byte_size, label
from bili_addon.fold.text import characters_in, well_formed
from bili_addon.fold.text import clip as clip
from bili_addon.fold.units import Bytes, total
from bili_addon.fold.unwrap import readable

BULK_BYTES = Bytes(480)  # below this a stub saves too little
_LONG_ARGUMENT = Bytes(320)
_GIST = 70  # characters from each end
_HEAD_SHARE, _TAIL_SHARE = 0.5, 0.3  # of an excerpt
_CHARACTERS_AN_ERROR_LINE = 1200  # of an excerpt
_ERROR_LINE = re.compile(r"\b(?:error|exception|failed|failure|fatal|panic|traceback)\b|[a-z]Error\b", re.IGNORECASE)
_DEFINITION = re.compile(
    r"^[ \t\d→:|]{0,16}(?:export |default |pub |async |static |abstract ){0,3}"
    r"(?:class|def|defp|defmodule|function|func|fn|interface|struct|enum|trait|type|const(?= [A-Z])) +([\w.]+)",
    re.MULTILINE,
)


def outline(code: str, length: int = 240) -> str:
    """The names that some code defines, in at most `length` characters."""
    names = ", ".join(dict.fromkeys(_DEFINITION.findall(code)))
    return names if len(names) <= length else names[:length].rpartition(",")[0] + ", …"


def defines_names(path: str) -> bool:
    """False for a document, in which definitions are only examples."""
    return not path.lower().endswith((".md", ".mdx", ".rst", ".txt", ".adoc"))


def error_lines(text: str, most: int) -> list[tuple[int, str]]:
    """The first lines that speak of an error, each with its number."""
    found = ((number, line) for number, line in enumerate(text.split("\n"), 1) if _ERROR_LINE.search(line[:400]))
    return [(number, clip(line, 200)) for number, line in islice(found, most)]


def stubbed(turn: Turn, spare: frozenset[int] = frozenset()) -> dict[str, str]:
    """Edits that reduce a turn's bulk to stubs, but for the refs to spare. Prose and typed words are never edited."""
    edits: dict[str, str] = {}
    for exchange in turn.exchanges:
        call, result = exchange.call, exchange.result
        if result.stateful or result.ref in spare:
            continue
        if result.nbytes > BULK_BYTES:
            edits |= _if_smaller(result, _result_stub(exchange), lasting_text(turn, result))
        if call.nbytes > BULK_BYTES and call.ref not in spare:
            edits |= without_long_arguments(exchange, edits.get(result.key, result.text))
    typed = {part.key: part for part in turn.typed}
    for part in turn.of(Kind.SAID, Kind.REMINDER):
        if part.ref in spare:
            continue
        if part.key in typed:
            edits |= {part.key: without_media(part)} if part.media else {}
        elif part.media or (part.nbytes > BULK_BYTES and not turn.dialect.topic_of(part.text)):
            edits |= _if_smaller(part, stub(part, "from the client"), lasting_text(turn, part))
    return edits


def lasting_text(turn: Turn, part: Part) -> str:
    """What a stub must not hide: instructions that the client appended, and words that the user typed."""
    appended = turn.dialect.appendix(part.text) if part.kind is Kind.RESULT else ""
    spoken = [each for each in turn.utterances if each.in_result and each.part is part and each.text not in appended]
    return "\n".join([*(f"[{each.label}:] {each.text}" for each in spoken), appended]).strip()


def without_long_arguments(exchange: Exchange, result_text: str) -> dict[str, str]:
    """Edits that leave a call's long arguments out, and say so in its result.

    Models imitate their own calls. One that copied a shortened argument or a placeholder would write it into a file,
    whereas a missing argument only earns an error.
    """
    call = exchange.call
    long = [key for key, value in call.arguments.items() if _value_bytes(value) > _LONG_ARGUMENT]
    if not long:
        return {}
    arguments = {key: value for key, value in call.arguments.items() if key not in long}
    subject = f": {clip(exchange.action.subject, 120)}" if exchange.action.subject not in arguments.values() else ""
    note = f"[The call is shown without its long {', '.join(long)}. The whole call is {label(call.ref)}{subject}]"
    return {
        call.key: well_formed(json.dumps(arguments, ensure_ascii=False)),
        exchange.result.key: well_formed(f"{result_text}\n{note}"),
    }


def without_media(part: Part) -> str:
    """A message's text, with a note in place of its pictures and sounds."""
    return well_formed(f"{part.text}\n{media_note(part)}".strip())


def media_note(part: Part) -> str:
    """Names a message's pictures and sounds."""
    return f"[Folded {label(part.ref)}: {', '.join(media.mime for media in part.media)}]"


def stub(part: Part, origin: str, extra: str = "") -> str:
    """One line for a part: its ref, origin and size, and both its ends."""
    text = readable(part).strip()
    gist = f" {text}".rstrip()
    if len(text) > 2 * _GIST + 20:
        gist = f' "{clip(text, _GIST)} {" ".join(text[-_GIST:].split())}"'
    failure = "failed, " if part.failed else ""
    return well_formed(f"[Folded {label(part.ref)}: {origin}, {failure}{_size(part)}.{gist}{extra}]")


def excerpt(part: Part, nbytes: Bytes, restore_tool: str) -> str:
    """The head, error lines and tail of a text, within about `nbytes`, and how to get the rest."""
    text = readable(part)
    length = characters_in(text, nbytes)
    if length >= len(text):  # only its wrapper made it large
        return well_formed(text)
    head, tail = text[: int(length * _HEAD_SHARE)], text[len(text) - int(length * _TAIL_SHARE) :]
    head, tail = head.rpartition("\n")[0] or head, tail.partition("\n")[2] or tail
    first, last = head.count("\n") + 2, text.count("\n") - tail.count("\n")
    errors = error_lines(text[len(head) + 1 : len(text) - len(tail)], length // _CHARACTERS_AN_ERROR_LINE)
    where = f', "lines": "{first}-{last}"' if first <= last else ""
    gap = (
        f"[Too large to show whole: {_size(part)}. For the middle, call {restore_tool} with "
        f'{{"blockId": "{label(part.ref)}"{where}}}, or give it a "pattern".'
    )
    listed = "".join(f"\nLine {first + number - 1}: {line}" for number, line in errors)
    return well_formed(f"{head}\n{gap}{' Errors there:' if errors else ''}{listed}]\n{tail}")


def _if_smaller(part: Part, short: str, lasting: str) -> dict[str, str]:
    text = well_formed(f"{short}\n{lasting}".rstrip())
    return {part.key: text} if part.media or byte_size(text) < part.nbytes else {}


def _result_stub(exchange: Exchange) -> str:
    action, result, text = exchange.action, exchange.result, readable(exchange.result)
    origin = f"{result.tool} {clip(action.locator, 200)}".strip()
    is_a_file = action.verb is Verb.READ and not result.failed
    if is_a_file and defines_names(action.path) and (names := outline(text)):
        return f"[Folded {label(result.ref)}: {origin}, {_size(result)}. Defines {names}]"
    errors = [] if is_a_file else error_lines(text, 1)
    return stub(result, origin, "".join(f" Line {number}: {line}" for number, line in errors))


def _size(part: Part) -> str:
    text = readable(part)
    sizes = [f"{text.count('\n') + 1} lines, {len(text):,} characters"] if text else []
    return ", ".join(sizes + [media.mime for media in part.media])


def _value_bytes(value: object) -> Bytes:
    return total(byte_size(str(leaf)) for _, leaf in leaves(value))
