"""Carrying a conversation over into a new history: after the client has compacted, or into another client.

The new view opens with what the old one knew of rules and tasks. From then on these are sections like any others, and
live through later folds in the same way.
"""

from collections.abc import Sequence
from dataclasses import replace

from bili_addon.fold import desk, handover, head, index, tasks, words
from bili_addon.fold.history import History, Kind, Part, Turn, label
from bili_addon.fold.limits import Limits
from bili_addon.fold.rewrite import INDEX_SHARE
from bili_addon.fold.sections import titled
from bili_addon.fold.text import characters_in, clip
from bili_addon.fold.units import Bytes
from bili_addon.fold.unwrap import readable
from bili_addon.fold.view import Holds, Section, View

_LONGEST_REPLY = Bytes(8000)
_CROWDED_ROOM = 4000  # tokens
_LAST_STEPS = 12  # turns
_END = "[End of what was carried over. The message above the folded history is newer: go on from that.]"


def carried_over(before: View, turns: Sequence[Turn], fresh: View, limits: Limits, handoff: bool = False) -> View:
    """`fresh`, the first view of a new history, with the rules, task log, checkpoint and user's words of `before`.

    `turns` are the old history's opening and the turns that `before` shows, in order. The new history's refs must go on
    from theirs. A `handoff` has no summary by the client, so it also brings ours, the index and the last exchange.
    """
    last_ref = max((part.ref for turn in turns for part in turn.parts), default=0)
    view = replace(
        fresh,
        standing=before.standing,
        withdrawn=before.withdrawn,
        log=before.log,
        task_ref=before.task_ref,
        next_block=before.next_block,
        checkpoint=before.checkpoint,
        checkpoint_ref=before.checkpoint_ref,
        carried_to=last_ref,
        compacted=not handoff,
    )
    old = [s for s in head.timeline(before) if handoff or s.holds in (Holds.WORDS, Holds.REPLY)]
    known = {section.first_ref for section in old if section.holds in (Holds.WORDS, Holds.REPLY)}
    said = [section for section in _said(before, turns) if section.first_ref not in known]
    if handoff:
        said += _last_exchange(turns)
        view = replace(view, index=index.extended(before.index, turns, limits.share(INDEX_SHARE), view.task_ref))
    timeline = head.bounded(head.extended(tuple(old), said, 0), limits, 1, holds_newest=True)
    if not (timeline or view.standing or view.log or view.checkpoint):
        return replace(fresh, next_block=before.next_block)
    view = replace(view, head=head.assembled(view, tuple(replace(s, fold=0) for s in timeline), limits))
    return replace(view, desk=(*desk.texts(view), f"\n{_END}"))


def without_compaction_request(turns: list[Turn], last_answer: str, new: History) -> list[Turn]:
    """The old turns less their last message, if the answer to it opens the new history.

    That message was then the client's request for a summary, whatever its wording, and no order of the user's.
    """
    marks = handover.marks_of(last_answer)
    if not (turns and turns[-1].typed and marks and handover.quotes_most(handover.opening_text(new), marks)):
        return turns
    return [*turns[:-1], _without(turns[-1], turns[-1].typed[-1])]


def thinned(view: View, limits: Limits) -> View:
    """A view that has just been carried over, with fewer of the user's older words: the window is crowded."""
    narrow = replace(limits, wanted_budget=limits.static + _CROWDED_ROOM)
    return replace(view, head=head.assembled(view, head.bounded(head.timeline(view), narrow, 1, True), limits))


def _without(turn: Turn, message: Part) -> Turn:
    """The turn with an empty part in the place of this message."""
    return replace(turn, parts=[Part(Kind.RULE, ref=part.ref) if part is message else part for part in turn.parts])


def _said(before: View, turns: Sequence[Turn]) -> list[Section]:
    """The user's words in these turns. Those that came in a result are quoted too, since no turn can stay."""
    turns = turns[before.opening_retired :]
    if before.compacted and not before.opening_retired and turns and turns[0].typed:
        turns = [_without(turns[0], max(turns[0].typed, key=lambda part: part.nbytes)), *turns[1:]]
    in_results = [(each, turn) for turn in turns for each in tasks.trusted(turn) if each.part.kind is Kind.RESULT]
    quoted = [replace(words.quotation(each, turn.dialect, 0), in_result=False) for each, turn in in_results]
    sections = [*words.sections(turns, 0, before.task_ref, later_messages=0), *quoted]
    return [s for s in sections if s.holds is not Holds.POINTER and not s.unsure and s.last_ref >= before.task_ref]


def _last_exchange(turns: Sequence[Turn]) -> list[Section]:
    """What the model did after the user's last message. Of a result there is only its start, as in a stub."""
    asked = max((place for place, turn in enumerate(turns) if any(map(words.is_certain, turn.utterances))), default=-1)
    steps = turns[asked + 1 :][-_LAST_STEPS:]
    lines = []
    for turn in steps:
        prose = "\n".join(part.text for part in turn.of(Kind.PROSE)).strip()
        length = characters_in(prose, _LONGEST_REPLY if turn is steps[-1] else _LONGEST_REPLY // 16)
        if prose:
            lines.append(prose if len(prose) <= length else f"{prose[:length]}…")
        for each in turn.exchanges:
            call = f"{each.call.tool} {clip(each.action.locator, 120)}".strip()
            answer = f'{"failed with" if each.result.failed else "answered"} "{clip(readable(each.result), 100)}"'
            lines.append(f"[Call {label(each.call.ref)}: {call}, {answer}]")
    refs = [part.ref for turn in steps for part in turn.parts]
    if not lines:
        return []
    title = f"[The assistant's last steps, from {label(refs[0])}]"
    return [titled(Holds.REPLY, title, "\n".join(lines), 0, refs[0], refs[-1])]
