"""The user's words for the task in hand, once their turns have left the view.

They are quoted whole while the task lasts. The newest message and the newest brief may fill much of the window. In any
other long message a paste is folded, and all of them share a part of the room.
"""

from collections.abc import Iterable
from dataclasses import replace

from bili_addon.fold import pastes
from bili_addon.fold.dialect import Dialect, Origin
from bili_addon.fold.history import Kind, Part, Speaker, Turn, Utterance, byte_size, label
from bili_addon.fold.limits import Limits
from bili_addon.fold.sections import Head, oldest_beyond, pointer, titled
from bili_addon.fold.stubs import BULK_BYTES, media_note, stub
from bili_addon.fold.text import characters_in, well_formed
from bili_addon.fold.units import Allowance, Bytes
from bili_addon.fold.view import Holds, Section

WORDS_SHARE, _REPLIES_SHARE, _NEWEST_REPLY_SHARE = 0.2, 0.025, 0.25  # of the room
_IN_HAND_SHARE = 0.4  # of what the window has for history
_ENDS = Bytes(1500)  # what is left of a long message that has outgrown the share
_LONGEST_REPLY = Bytes(12_000)
_LONGEST_NOTICE = Bytes(2000)
_NEWEST_REPLIES = 2
_QUESTION_MARKS, _QUESTION_WITHIN = "?？؟", 400  # noqa: RUF001


def sections(turns: Iterable[Turn], fold: int, task_ref: int, later_messages: int) -> list[Section]:
    """What the head keeps of these turns: what was said in them, and the replies that were being answered.

    `later_messages` counts the user's messages that follow these turns.
    """
    found: list[Section] = []
    for turn in reversed(list(turns)):
        spoken = [each for each in turn.utterances if each.part.ref >= task_ref]
        quoted = [section for each in spoken if (section := _quoted(each, turn.dialect, fold))]
        quoted = sorted([*quoted, *_notices(turn, fold, task_ref)], key=lambda section: section.first_ref)
        if any(is_certain(each) for each in spoken):
            quoted = _reply(turn, spoken[0].part.ref, fold, later_messages < _NEWEST_REPLIES) + quoted
            later_messages += 1
        found += reversed(quoted)
    return found[::-1]


def is_certain(utterance: Utterance) -> bool:
    """Whether a person surely wrote this, in a message of their own."""
    return utterance.speaker is not Speaker.UNSURE and not utterance.in_result


def quotation(utterance: Utterance, dialect: Dialect, fold: int) -> Section:
    """The words under the name of whoever spoke."""
    part = utterance.part
    body = f"{utterance.text}\n{media_note(part)}".strip() if part.media else utterance.text
    title = f"[{utterance.label}, {label(part.ref)}]"
    section = titled(Holds.WORDS, title, body, fold, part.ref, part.ref)
    # What the client put before the words, such as the file that is open, may be what they refer to.
    lead_in = part.text.partition(utterance.text or part.text or " ")[0]
    if lead_in.strip() and byte_size(lead_in) <= BULK_BYTES and dialect.is_passing(lead_in):
        title = well_formed(f"[{utterance.label}, {label(part.ref)}, after a note of the client's in tags]\n{lead_in}")
        section = replace(section, text=title + section.body, body_at=len(title))
    return replace(
        section, speaker=utterance.label, unsure=utterance.speaker is Speaker.UNSURE, in_result=utterance.in_result
    )


def moved_to_head(turn: Turn, spare: frozenset[int], task_ref: int) -> dict[str, str]:
    """Edits for a turn that stays behind the head. Repeated there, an old order would follow the one that ended it."""
    edits = {}
    for each in turn.utterances:
        part = each.part
        if part.kind is Kind.SAID and not each.in_result and not (part.media and part.ref in spare):
            where = "belongs to a finished task" if part.ref < task_ref else "is quoted in the folded history"
            edits[part.key] = f"[Message {label(part.ref)} {where}]"
    return edits


def in_hand(head: Head, limits: Limits, holds_newest: bool) -> list[Section]:
    """The messages that stay whole beyond the share: the newest, if it is here, and the newest brief."""
    said = [section for section in head if section.holds is Holds.WORDS and not section.unsure]
    # The messages of one turn have consecutive refs.
    newest = said[-1:] if holds_newest else []
    while newest and len(newest) < len(said) and said[-len(newest) - 1].last_ref >= newest[-1].first_ref - 1:
        newest.append(said[-len(newest) - 1])
    briefs = [s for s in said if s.nbytes > pastes.LONG_MESSAGE and not s.cut and not pastes.is_mostly_pasted(s.body)]
    allowance = Allowance(limits.to_bytes(limits.for_history(_IN_HAND_SHARE)))
    return [section for section in dict.fromkeys(newest + briefs[-1:]) if allowance.take(section.nbytes)]


def bounded(head: Head, limits: Limits, scale: float, holds_newest: bool) -> Head:
    """The head with the user's words, and the replies that they answer, within their shares.

    `holds_newest` says that no message of the user's follows the head.
    """
    whole = in_hand(head, limits, holds_newest) if scale >= 1 else []
    share = limits.share(WORDS_SHARE * scale)
    head = tuple(_cut(s, share // 2) if _holds_a_paste(s) and s not in whole else s for s in head)
    for shrink in (_ends_only, _stub):
        said = [section for section in head if section.holds is Holds.WORDS and section not in whole]
        leaving = set(oldest_beyond(_least_wanted_first(said), share))
        shrunk = (shrink(section) if section in leaving else section for section in head)
        head = tuple(filter(None, shrunk))
    replies = [section for section in head if section.holds is Holds.REPLY]
    newest_fits = bool(replies) and replies[-1].nbytes <= limits.share(_NEWEST_REPLY_SHARE * scale)
    leaving = set(oldest_beyond(replies, limits.share(_REPLIES_SHARE * scale), keep=newest_fits))
    return tuple(section for section in head if section not in leaving)


def opening_edits(opening: Turn, limits: Limits, retired: bool, is_newest: bool) -> dict[str, str]:
    """Edits that fold the first message's paste once the user has moved on, and all of it once its task is over."""
    spoken = [each for each in opening.utterances if is_certain(each) and each.part.kind is Kind.SAID]
    passing = [part for part in opening.relayed if opening.dialect.is_passing(part.text) and not is_newest]
    edits = {part.key: stub(part, "from the client") for part in passing if part.nbytes > BULK_BYTES}
    if retired:
        edits = {part.key: f"[Folded {label(part.ref)}]" for part in passing}
    last_text = next((each for each in reversed(spoken) if each.text), None)
    for each in spoken:
        part, has_a_paste = each.part, pastes.is_mostly_pasted(each.text)
        # Long prose before the last block may be a project's instructions that no dialect recognised.
        is_the_task = each is last_text or has_a_paste or byte_size(each.text) <= BULK_BYTES
        if retired and is_the_task:
            text = f"[Message {label(part.ref)} belongs to a finished task, which is in the log below]"
        elif has_a_paste and not is_newest:
            text = pastes.shortened(each.text, part.ref, limits.share(WORDS_SHARE / 2))
        else:
            continue
        if each.text in part.text:  # what the client wrapped around the words stays
            edits[part.key] = well_formed(part.text.replace(each.text, text, 1) if each.text else text)
    return edits


def _quoted(utterance: Utterance, dialect: Dialect, fold: int) -> Section | None:
    part = utterance.part
    # Text from a tool is never moved into the user's role. Its turn stays instead, and this marks its place in time.
    if part.kind is Kind.RESULT:
        return pointer(f"[A message came in the result {label(part.ref)}]", fold, part.ref, part.ref)
    if part.kind is Kind.OPAQUE:
        return pointer(f"[A recording came with {label(part.ref)}]", fold, part.ref, part.ref)
    if utterance.speaker is Speaker.UNSURE and pastes.is_mostly_pasted(utterance.text):
        return None
    return quotation(utterance, dialect, fold)


def _notices(turn: Turn, fold: int, task_ref: int) -> list[Section]:
    """The client's short messages, such as that the user interrupted a call or has a file open."""
    dialect, found = turn.dialect, []
    for part in turn.relayed:
        is_short = part.ref >= task_ref and part.nbytes <= _LONGEST_NOTICE and not dialect.skill_in(part.text)
        if is_short and dialect.read_message(part.text).origin is Origin.CLIENT:
            section = titled(Holds.WORDS, f"[From the client, {label(part.ref)}]", part.text, fold, part.ref, part.ref)
            found.append(replace(section, unsure=True))
    return found


def _reply(turn: Turn, message_ref: int, fold: int, is_recent: bool) -> list[Section]:
    """The reply that a message answers, if the message is one of the newest or the reply asked something."""
    prose = turn.of(Kind.PROSE)
    text = "\n\n".join(part.text for part in prose).strip()
    asks = any(mark in text[-_QUESTION_WITHIN:] for mark in _QUESTION_MARKS)
    if not text or turn.exchanges or not (is_recent or asks):
        return []
    title = f"[Your reply, {label(prose[0].ref)}]"
    if byte_size(text) > _LONGEST_REPLY:
        title, text = f"[The end of your reply, {label(prose[0].ref)}]", text[-characters_in(text, _LONGEST_REPLY) :]
    return [titled(Holds.REPLY, title, text, fold, prose[0].ref, message_ref)]


def _holds_a_paste(section: Section) -> bool:
    return section.holds is Holds.WORDS and not section.cut and pastes.is_mostly_pasted(section.body)


def _least_wanted_first(said: list[Section]) -> list[Section]:
    """Doubtful words, then the longest and oldest: a short rule from the first minute outlasts a later essay."""
    now = max((section.last_ref for section in said), default=0) + 1
    return sorted(said, key=lambda section: (not section.unsure, -section.nbytes * (now - section.last_ref) ** 0.25))


def _cut(section: Section, nbytes: Bytes) -> Section:
    body = pastes.shortened(section.body, section.first_ref, nbytes)
    return replace(section, text=section.text[: section.body_at] + body, cut=True)


def _ends_only(section: Section) -> Section | None:
    if section.unsure:
        return None
    return _cut(section, _ENDS) if section.nbytes > pastes.LONG_MESSAGE and not section.cut else section


def _stub(section: Section) -> Section | None:
    if section.unsure:
        return None
    origin = "from the user" if section.speaker in ("", "User") else section.speaker
    text = stub(Part(Kind.SAID, section.body, ref=section.first_ref), origin)
    return pointer(text, section.fold, section.first_ref, section.last_ref)
