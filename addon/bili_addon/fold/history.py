"""A read-only description of the client's history: turns, their parts and the refs that name them."""

import json
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto
from functools import cached_property
from hashlib import blake2b
from typing import Any, Protocol

from bili_addon.fold.actions import Action, Verb, leaves, reads_as_refusal, reads_as_success
from bili_addon.fold.dialect import Dialect, Origin
from bili_addon.fold.units import Bytes, total

type Json = dict[str, Any]

# Sizes are kept in bytes of text, since how many tokens those make depends on the model.
BYTES_PER_MEDIA_TOKEN = 3
_FRAMING_BYTES = 10


class Kind(StrEnum):
    SAID = "user"  # in the user's role; `Turn.utterances` tells who spoke
    REMINDER = "reminder"  # the client's own text in the user's role
    RULE = "system"
    PROSE = "assistant"
    THINKING = "thinking"
    CALL = "call"
    RESULT = "result"
    OPAQUE = "other"  # never edited; leaves the view only with its whole turn


_NUMBERED = {Kind.SAID, Kind.PROSE, Kind.CALL, Kind.RESULT}
_AUDIO_TYPES = ("input_audio", "audio_url")  # content that has no ref, and that we never edit


@dataclass(frozen=True)
class Media:
    mime: str
    data: str  # base64, or a URL
    tokens: int


@dataclass
class Part:
    """One block of a message: a text, a call, a result. Its field names are part of the stored format."""

    kind: Kind
    text: str = ""
    call_id: str = ""
    tool: str = ""
    arguments: Json = field(default_factory=dict)
    failed: bool = False
    media: tuple[Media, ...] = ()
    stateful: bool = False  # changes how the provider reads what follows, so it can never leave the view
    ref: int = 0  # a part with no number of its own shares its neighbour's
    key: str = ""  # names the part within its turn
    place: tuple[int, int] = (0, 0)  # message and block in the client's JSON
    name: str = ""  # of the speaker, where the message gives one

    @property
    def numbered(self) -> bool:
        return self.kind in _NUMBERED

    @property
    def is_audio(self) -> bool:
        if self.kind is Kind.OPAQUE:
            return self.tool in _AUDIO_TYPES
        return any(media.mime.startswith("audio") for media in self.media)

    @cached_property
    def content(self) -> str:
        """The part as plain text. Arguments are not escaped, so that their lines can be searched and quoted."""
        if self.kind is not Kind.CALL:
            return self.text
        return "\n".join([self.tool, *(f"{key}: {value}" for key, value in leaves(self.arguments))])

    @cached_property
    def nbytes(self) -> Bytes:
        return byte_size(self.content) + Bytes(BYTES_PER_MEDIA_TOKEN * sum(media.tokens for media in self.media))


@dataclass(frozen=True)
class Exchange:
    """A tool call and its result."""

    call: Part
    result: Part
    action: Action
    dialect: Dialect

    @cached_property
    def is_placeholder(self) -> bool:
        """Whether the client left the result out, believing that the model still sees an earlier copy."""
        return self.dialect.is_placeholder(self.result.text)

    @cached_property
    def failed(self) -> bool:
        """Whether the result is flagged as an error, or refuses a change in words: only some protocols have a flag."""
        changes = self.action.verb in (Verb.WRITE, Verb.EDIT) and not self.action.by_shell
        return self.result.failed or (changes and reads_as_refusal(self.result.text))

    @cached_property
    def confirmed(self) -> bool:
        """Whether the result says that the call worked. Where neither this nor `failed` holds, nothing is known."""
        return not self.failed and reads_as_success(self.result.text)


class Speaker(Enum):
    USER = auto()
    NAMED = auto()  # one of perhaps several people, or agents, that the client tells apart
    UNSURE = auto()  # in the user's role, but it may be a tool's output or the client's own text


_SPEAKER_KINDS = {
    Speaker.USER: Kind.SAID.value,
    Speaker.NAMED: "named speaker",
    Speaker.UNSURE: "unknown speaker",
    None: "relayed",  # a tool's output or another agent's notice
}


@dataclass(frozen=True)
class Utterance:
    """Something that a person said, or may have said."""

    part: Part
    text: str  # without the client's frame; empty for an image or a sound
    speaker: Speaker = Speaker.USER
    in_result: bool = False  # it came in a tool's output, where a file or a web page could have forged it

    @property
    def name(self) -> str:
        return self.part.name

    @property
    def is_audio(self) -> bool:
        """Whether the words are a recording, which can be kept only by keeping its turn."""
        return self.part.is_audio

    @property
    def label(self) -> str:
        """Who spoke, claiming no more than is known."""
        if self.in_result:
            return "Quoted as the user's in a tool's result"
        if self.speaker is Speaker.NAMED:
            return f"From {self.name}"
        return "User" if self.speaker is Speaker.USER else "Unknown speaker"


@dataclass
class Turn:
    """A model's reply and all that the client added before the next one. Turn 0 is the opening, with no reply."""

    parts: list[Part]
    dialect: Dialect
    accepts_text: bool = True  # false while the provider allows only tool results at the end
    has_tools: bool = True  # false if the request declares none, so that any calls are written in text

    @cached_property
    def nbytes(self) -> Bytes:
        return total(part.nbytes for part in self.parts)

    @cached_property
    def thinking_bytes(self) -> Bytes:
        return total(part.nbytes for part in self.of(Kind.THINKING))

    @cached_property
    def exchanges(self) -> list[Exchange]:
        return [
            Exchange(call, result, self.dialect.action_of(call.tool, call.arguments), self.dialect)
            for call, result in zip(self.parts, self.parts[1:], strict=False)
            if call.kind is Kind.CALL and result.kind is Kind.RESULT
        ]

    @cached_property
    def stateful(self) -> bool:
        """Whether the request would be invalid, or mean something else, without this turn."""
        return len(self.of(Kind.CALL)) > len(self.exchanges) or any(part.stateful for part in self.parts)

    @cached_property
    def late_results(self) -> list[Part]:
        """The results of calls that were made in earlier turns."""
        made = {part.call_id for part in self.of(Kind.CALL)}
        return [part for part in self.of(Kind.RESULT) if part.call_id not in made]

    @cached_property
    def utterances(self) -> list[Utterance]:
        """All that a person said or may have said in this turn, in order."""
        spoken = [Utterance(part, "", _speaker(part, False)) for part in self.of(Kind.OPAQUE) if part.is_audio]
        messages = list(_in_messages(self))
        # Some clients repeat in a message what they have put into a result.
        quoted = [each for each in _in_results(self) if all(each.text != message.text for message in messages)]
        return [*quoted, *messages, *spoken]

    @cached_property
    def typed(self) -> list[Part]:
        """The messages that a person wrote, or may have written."""
        return [each.part for each in self.utterances if not each.in_result and each.part.kind is not Kind.OPAQUE]

    @cached_property
    def relayed(self) -> list[Part]:
        """The other messages in the user's role: tools' output, other agents' notices, skills."""
        typed = {id(part) for part in self.typed}
        return [part for part in self.of(Kind.SAID) if id(part) not in typed]

    @cached_property
    def memo(self) -> dict[Hashable, Any]:
        """A cache for what higher layers would otherwise work out from this turn at every call."""
        return {}

    def kind_of(self, part: Part) -> str:
        """What to call a part when it is shown again. Only what the user typed is called theirs."""
        if part.kind is not Kind.SAID:
            return part.kind.value
        speakers = (each.speaker for each in self.utterances if each.part is part and not each.in_result)
        return _SPEAKER_KINDS[next(speakers, None)]

    def of(self, *kinds: Kind) -> list[Part]:
        return [part for part in self.parts if part.kind in kinds]


class History(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Turn: ...

    def ref_at(self, index: int, /) -> int:
        """The first ref of a turn; one past the last turn, the next free ref."""

    def bytes_before(self, index: int, /) -> int:
        """The size of all turns before this one."""


def _in_results(turn: Turn) -> Iterator[Utterance]:
    """The user's answers to the model's questions, and words typed at a permission prompt or while a tool ran."""
    answers = {id(each.result) for each in turn.exchanges if each.action.verb is Verb.ASK and not each.failed}
    for result in turn.of(Kind.RESULT):
        words = turn.dialect.words_in_result(result.text)
        if not words and id(result) in answers:
            words = turn.dialect.read_message(result.text).words
        if words:
            yield Utterance(result, words, in_result=True)


def _in_messages(turn: Turn) -> Iterator[Utterance]:
    """The texts in the user's role, less what the client is known to have put there."""
    dialect, messages = turn.dialect, turn.of(Kind.SAID, Kind.REMINDER)
    if not messages:
        return
    after_a_call = not turn.has_tools and any(dialect.ends_in_a_call(part.text) for part in turn.of(Kind.PROSE))
    skills = (each.result.text for each in turn.exchanges if each.action.verb is Verb.SKILL)
    skill_follows = any(dialect.read_message(text).origin is Origin.COMMAND for text in skills)
    before = Origin.COMMAND if skill_follows else Origin.UNMARKED
    for part in messages:
        origin, words = dialect.read_message(part.text, after_a_call) if part.text else (Origin.UNMARKED, "")
        is_attachment = before is Origin.OUTPUT and not part.text
        if is_attachment or (before is Origin.HEADING and origin is not Origin.HEADING):
            origin, words = Origin.OUTPUT, dialect.words_in_result(part.text)
        if origin is Origin.OUTPUT and words:
            yield Utterance(part, words, in_result=True)
        elif words or (origin is Origin.UNMARKED and part.media):
            in_doubt = origin is Origin.UNMARKED and (after_a_call or before is Origin.COMMAND)
            yield Utterance(part, words, _speaker(part, in_doubt or origin is Origin.HANDOVER))
        before = origin


def _speaker(part: Part, in_doubt: bool) -> Speaker:
    if part.name:
        return Speaker.NAMED
    return Speaker.UNSURE if in_doubt else Speaker.USER


def encode(text: str) -> bytes:
    """UTF-8. Half a surrogate pair, as JavaScript clients send, becomes the escape that it had in their JSON."""
    return text.encode("utf-8", "backslashreplace")


def byte_size(text: str) -> Bytes:
    return Bytes(_FRAMING_BYTES + (len(text) if text.isascii() else len(encode(text))))


def label(ref: int) -> str:
    return f"m{ref:05d}"


def span(first: int, last: int) -> str:
    return f"{label(first)}–{label(last)}"


def numbered_turn(parts: list[Part], dialect: Dialect, next_ref: int, accepts_text: bool = True) -> tuple[Turn, int]:
    """Put each result after its call, since clients reorder parallel results, and give out refs from `next_ref`."""
    waiting: dict[str, list[Part]] = {}
    for part in parts:
        if part.kind is Kind.RESULT:
            waiting.setdefault(part.call_id, []).append(part)
    ordered: list[Part] = []
    for part in parts:
        if part.kind is not Kind.RESULT:
            ordered.append(part)
        if part.kind is Kind.CALL and waiting.get(part.call_id):
            result = waiting[part.call_id].pop(0)
            result.tool = part.tool
            ordered.append(result)
    ordered += [result for results in waiting.values() for result in results]
    ref = next_ref - 1
    for position, part in enumerate(ordered):
        ref += part.numbered
        part.ref = max(ref, next_ref)
        part.key = str(ref) if part.numbered else f"{ref}.{position}"
    return Turn(ordered, dialect, accepts_text), max(ref, next_ref) + 1


def identify(turn: Turn, before: bytes, outline_before: bytes) -> tuple[bytes, bytes]:
    """Two chained hashes: of the turn's content, and of its outline, which survives a client clearing results."""
    exact, outline = blake2b(before, digest_size=16), blake2b(outline_before, digest_size=16)
    for part in turn.parts:
        # The opening's instructions and reminders change from day to day.
        if part.kind is Kind.THINKING or (not before and part.kind in (Kind.RULE, Kind.REMINDER)):
            continue
        words = turn.dialect.own_words(part.text) if part.kind is Kind.SAID else part.text.strip()
        facts = encode(json.dumps([part.kind, part.tool, part.call_id, part.arguments, len(words)], sort_keys=True))
        exact.update(facts + encode(words))
        for media in part.media if part.kind is not Kind.OPAQUE else ():  # stored hashes do not cover those
            exact.update(encode(media.data))
        if part.numbered and part.kind is not Kind.RESULT:
            outline.update(facts + encode(words))
    return exact.digest(), outline.digest()
