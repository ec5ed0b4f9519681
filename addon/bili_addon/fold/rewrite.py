"""One fold: the view that follows from an old one, a summary if there is one, and how deep to go."""

from dataclasses import dataclass, replace

from bili_addon.fold import arrival, head, index, retention, working_set
from bili_addon.fold.history import History
from bili_addon.fold.limits import Limits
from bili_addon.fold.recent import recent_start
from bili_addon.fold.retention import Spared
from bili_addon.fold.stubs import moved_to_head, stubbed
from bili_addon.fold.summary import PendingSummary
from bili_addon.fold.view import Section, TurnPatch, View
from bili_addon.fold.working_set import FileSnapshot

_INDEX_SHARE = 0.02  # of the room
_LONGEST_INDEX_PASS = 500


@dataclass(frozen=True)
class Depth:
    stubs_room: int | None = None  # tokens for stubbed turns that no summary covers; unset, they stay whole
    working_set: bool = True
    retention: bool = True
    head_scale: float = 1


def rewrite(history: History, view: View, limits: Limits, depth: Depth, draft: PendingSummary | None = None) -> View:
    recent = recent_start(history, view, limits)
    lasting = retention.turns(history, view.shown(len(history)), limits, depth.retention)
    files = working_set.survey(history, view, recent, limits)
    staying = files.staying if depth.working_set else []
    covered = max(view.covered, draft.through if draft else 0)
    unsummarised = range(max(view.cut, min(covered, recent)), recent)
    if depth.stubs_room is None:
        cut, patches = unsummarised.start, _without_stale(history, view, unsummarised, files.replaced)
    else:
        cut, patches = _stubbed(
            history, view, unsummarised, _sparing(lasting, staying), limits.to_bytes(depth.stubs_room)
        )
    # A read stays where it is, as the result of a tool. The model's own code moves to the head, which stays cached.
    spared = _sparing(lasting, [snapshot for snapshot in staying if not snapshot.written])
    callers = retention.callers(history, view.shown(len(history)), [*spared, *range(cut, len(history))])
    kept = tuple(sorted(turn for turn in {*spared, *callers} if turn < cut))
    patches |= _kept_patches(history, kept, spared)
    patches |= {0: view.patches[0]} if 0 in view.patches else {}
    code = [snapshot for snapshot in staying if snapshot.written and snapshot.turn < cut]
    sections = head.with_code(_grown_head(history, view, limits, draft, cut), view.folds + 1, code, files.replaced)
    holds_task = not any(history[turn].typed for turn in range(cut, len(history)))
    sections = head.bounded(sections, limits, depth.head_scale, holds_task)
    folded = replace(
        _with_desk(history, view, limits, depth, draft, cut),
        folds=view.folds + 1,
        head=head.swept(sections, view.head, {snapshot.ref for snapshot in code}, always=not depth.working_set),
        cut=cut,
        kept=kept,
        covered=max(covered, cut),
        bare=_bare(history, view, patches, [*kept, *range(cut, recent)], limits),
        next_block=draft.blocks[-1].number + 1 if draft else view.next_block,
        patches=patches,
    )
    return _with_recent(history, view, folded, limits)


def inherited(history: History, view: View, limits: Limits) -> View:
    """A view that comes from another spelling of this history names parts by other refs, so it brings no edits."""
    spared = retention.turns(history, view.shown(len(history)), limits)
    return replace(view, patches={**view.patches, **_kept_patches(history, view.kept, spared)})


def _kept_patches(history: History, kept: tuple[int, ...], spared: Spared) -> dict[int, TurnPatch]:
    return {
        turn: TurnPatch(moved_to_head(history[turn]) | stubbed(history[turn], spared.get(turn, frozenset())))
        for turn in kept
    }


def _bare(history: History, view: View, patches: dict[int, TurnPatch], old: list[int], limits: Limits) -> int:
    """Without its hidden rounds, a turn holds reasoning that has lost the call that it led to."""
    if limits.binds_thinking:
        return len(history)
    unpaired = [turn for turn in old if view.patch(turn).rounds and turn in patches and not patches[turn].rounds]
    return max(view.bare, max(unpaired) + 1) if unpaired and limits.pairs_thinking else view.bare


def _sparing(lasting: Spared, snapshots: list[FileSnapshot]) -> Spared:
    spared = dict(lasting)
    for snapshot in snapshots:
        if snapshot.turn:
            spared[snapshot.turn] = spared.get(snapshot.turn, frozenset()) | {snapshot.ref}
    return spared


def _without_stale(history: History, view: View, turns: range, stale: set[int]) -> dict[int, TurnPatch]:
    """Until a summary has been written from these turns, only file contents that were replaced become stubs."""
    patches = {}
    for turn in turns:
        already = view.patch(turn).edits
        live = frozenset(part.ref for part in history[turn].parts if part.ref not in stale and part.key not in already)
        if edits := stubbed(history[turn], live):
            patches[turn] = replace(view.patch(turn), edits=edits, notices=())
    return patches


def _stubbed(
    history: History, view: View, turns: range, spared: Spared, nbytes: int
) -> tuple[int, dict[int, TurnPatch]]:
    """As many of the newest of these turns as fit, as stubs, and the first of them."""
    patches: dict[int, TurnPatch] = {}
    for turn in reversed(turns):
        patch = TurnPatch(stubbed(history[turn], spared.get(turn, frozenset())))
        if turn not in spared:
            nbytes -= replace(view, patches={turn: patch}).turn_bytes(history, turn)
        if nbytes < 0:
            return turn + 1, patches
        patches[turn] = patch
    return turns.start, patches


def _grown_head(
    history: History, view: View, limits: Limits, draft: PendingSummary | None, cut: int
) -> tuple[Section, ...]:
    fold = view.folds + 1
    sections = view.head or (head.preface(fold, bool(view.tools)),)
    added = [section for turn in range(view.cut, cut) for section in head.words_in(history[turn], fold, limits)]
    for block in draft.blocks if draft else ():
        if block.sources:
            sections = head.with_distilled(sections, block, fold)
        else:
            added.append(head.block_section(block, fold))
    if cut > (covered := max(view.covered, draft.through if draft else 0)):
        added.append(head.gap(history.ref_at(covered), history.ref_at(cut) - 1, fold))
    return (*sections, *added)


def _with_desk(
    history: History, view: View, limits: Limits, depth: Depth, draft: PendingSummary | None, cut: int
) -> View:
    leaving = (history[turn] for turn in range(max(view.cut, cut - _LONGEST_INDEX_PASS), cut))
    entries = index.extended(view.index, leaving, limits.to_bytes(limits.room * _INDEX_SHARE * depth.head_scale))
    checkpoint = (draft and draft.checkpoint) or view.checkpoint
    desk: tuple[str, ...] = ("[Checkpoint, as of the newest summary]", checkpoint, "") if checkpoint else ()
    desk += (index.text(entries),) if entries else ()
    return replace(view, desk=desk, checkpoint=checkpoint, index=entries)


def _with_recent(history: History, before: View, view: View, limits: Limits) -> View:
    """Savings on arrival are derived afresh, since a result may have pointed to a twin that has now left."""
    for turn in range(view.cut, len(history)):
        if turn not in view.patches:
            earlier = before.patch(turn)
            if earlier.rounds or earlier.notices:
                view = view.with_patch(turn, replace(earlier, edits={}))
            view = arrival.received(history, view, turn, limits)
    return view
