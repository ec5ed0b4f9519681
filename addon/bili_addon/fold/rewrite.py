"""One fold: the view that follows from an old one, a summary if there is one, and how deep to go."""

from dataclasses import dataclass, replace

from bili_addon.fold import arrival, desk, head, index, retention, tasks, words
from bili_addon.fold.history import History, label
from bili_addon.fold.limits import Limits
from bili_addon.fold.recent import recent_start
from bili_addon.fold.retention import Spared
from bili_addon.fold.sections import Head
from bili_addon.fold.selection import Depth, Selection, messages_from, select
from bili_addon.fold.stubs import stubbed
from bili_addon.fold.summary import PendingSummary
from bili_addon.fold.tasks import Calendar
from bili_addon.fold.text import well_formed
from bili_addon.fold.units import Bytes, Tokens
from bili_addon.fold.view import Block, Holds, TurnPatch, View

INDEX_SHARE = 0.0125  # of the room
_LONGEST_INDEX_PASS = 500  # turns

type _Patches = dict[int, TurnPatch]


@dataclass(frozen=True)
class Start:
    """What every attempt at one fold starts from: the old view, with all that a summary adds to it."""

    view: View
    blocks: tuple[Block, ...] = ()  # that must be stored if the fold is made


def start_of(history: History, view: View, limits: Limits, draft: PendingSummary | None, calendar: Calendar) -> Start:
    """Take in a summary: its blocks, its checkpoint, and the tasks and rules that it reports."""
    view, fold = desk.lifted(view), view.folds + 1
    if not draft:
        return Start(view)
    sections = head.timeline(view)
    for block in draft.blocks:
        if block.sources:
            sections = head.with_distilled(sections, block, fold)
        else:
            sections += (replace(head.block_section(block, fold), on_desk=True),)
    covered = max(view.covered, draft.through)
    view = replace(view, head=sections, covered=covered, next_block=draft.blocks[-1].number + 1)
    view, logged = tasks.with_report(history, view, draft.report, calendar, limits)
    view = _with_title_from_task(view, draft.blocks[-1])
    if draft.checkpoint:
        view = replace(view, checkpoint=draft.checkpoint, checkpoint_ref=history.ref_at(draft.through) - 1)
    return Start(view, draft.blocks + logged)


def rewrite(history: History, view: View, limits: Limits, depth: Depth, keep_from: int | None = None) -> View:
    """The view after a fold, from that of a `Start`.

    Turns that a summary covers leave, but for the recent ones and those from `keep_from` on. Turns that none covers
    stay whole, unless `depth` makes them stubs. What is still in force stays: in its turn, the head or the desk.
    """
    recent = recent_start(history, view, limits)
    recent = recent if keep_from is None else max(min(recent, keep_from), view.cut)
    uncovered = range(max(view.cut, min(view.covered, recent)), recent)
    if depth.stubs_room is None:
        cut = uncovered.start
        chosen = select(history, view, limits, cut, depth)
        patches = _without_stale(history, view, uncovered, chosen.stale)
    else:
        chosen = select(history, view, limits, recent, depth)
        room = limits.to_bytes(Tokens(depth.stubs_room))
        cut, patches = _stubbed(history, view, uncovered, chosen.spared(with_code=True), room)
    kept = _kept(history, view, chosen.spared(with_code=False), cut)
    patches |= _kept_patches(history, view, kept) | {0: _opening(history, view, limits)}
    leaving = (history[turn] for turn in range(max(view.cut, cut - _LONGEST_INDEX_PASS), cut))
    folded = replace(
        view,
        folds=view.folds + 1,
        head=head.assembled(view, _timeline(history, view, limits, depth, chosen, cut), limits),
        code=tuple(snapshot.as_code() for snapshot in chosen.files if snapshot.written and snapshot.turn < cut),
        index=index.extended(view.index, leaving, limits.share(INDEX_SHARE * depth.head_scale), view.task_ref),
        cut=cut,
        kept=tuple(kept),
        covered=max(view.covered, cut),
        bare=_bare(history, view, patches, [*kept, *range(cut, recent)], limits),
        patches={turn: patch for turn, patch in patches.items() if turn or patch != TurnPatch()},
    )
    folded = _with_outdated_reads_marked(folded, chosen)
    return desk.laid_out(history, _with_recent(history, view, folded, limits), view.cut)


def inherited(history: History, view: View, limits: Limits) -> View:
    """The view with its edits made anew, for one that comes from another spelling of this history and brings none."""
    view = desk.lifted(view)
    spared = retention.turns(history, view.shown(len(history)), limits, task_ref=view.task_ref)
    patches = _kept_patches(history, view, {turn: spared.get(turn, frozenset()) for turn in view.kept})
    view = replace(view, patches={**view.patches, **patches, 0: _opening(history, view, limits)})
    return desk.laid_out(history, view, view.cut)


def _with_title_from_task(view: View, block: Block) -> View:
    """The view with a new summary's title starting where the task in hand began, if that is within its range.

    The model was told to leave the earlier work out of it.
    """
    if block.sources or not block.first_ref < view.task_ref <= block.last_ref:
        return view
    titled = replace(head.block_section(replace(block, first_ref=view.task_ref), view.folds + 1), on_desk=True)
    return replace(view, head=tuple(titled if section.block == block.number else section for section in view.head))


def _kept(history: History, view: View, spared: Spared, cut: int) -> Spared:
    """The turns before the cut that stay, oldest first."""
    callers = retention.callers(history, view.shown(len(history)), [*spared, *range(cut, len(history))])
    return {turn: spared.get(turn, frozenset()) for turn in sorted({*spared, *callers}) if turn < cut}


def _kept_patches(history: History, view: View, kept: Spared) -> _Patches:
    return {
        turn: TurnPatch(stubbed(history[turn], refs) | words.moved_to_head(history[turn], refs, view.task_ref))
        for turn, refs in kept.items()
    }


def _opening(history: History, view: View, limits: Limits) -> TurnPatch:
    patch, later = view.patch(0), history.ref_at(1)
    is_newest = not any(s.holds is Holds.WORDS and s.first_ref >= later and not s.unsure for s in view.head)
    is_newest = is_newest and not messages_from(history, view.cut)
    edits = words.opening_edits(history[0], limits, view.opening_retired, is_newest)
    # A paste is folded once: another wording would have everything after it cached anew.
    return replace(patch, edits={**patch.edits, **edits} if view.opening_retired else {**edits, **patch.edits})


def _timeline(history: History, view: View, limits: Limits, depth: Depth, chosen: Selection, cut: int) -> Head:
    fold, end = view.folds + 1, history.ref_at(cut)
    added = [section for section in chosen.words if section.first_ref < end]
    if cut > view.covered:
        added.append(head.gap(history.ref_at(view.covered), end - 1, fold))
    sections = head.extended(head.timeline(view), added, fold)
    return head.bounded(sections, limits, depth.head_scale, holds_newest=not messages_from(history, cut))


def _bare(history: History, view: View, patches: _Patches, old: list[int], limits: Limits) -> int:
    """The first turn that keeps its thinking.

    Signed thinking is void after any fold. Paired thinking is void in a turn that has lost its hidden rounds.
    """
    if limits.binds_thinking:
        return len(history)
    unpaired = [turn for turn in old if view.patch(turn).rounds and turn in patches and not patches[turn].rounds]
    if unpaired and limits.pairs_thinking:
        return max(view.bare, max(unpaired) + 1)
    return view.bare


def _without_stale(history: History, view: View, turns: range, stale: set[int]) -> _Patches:
    """Stubs for file contents that were replaced. All else waits for a summary of these turns."""
    patches = {}
    for turn in turns:
        already = view.patch(turn).edits
        live = {part.ref for part in history[turn].parts if part.ref not in stale and part.key not in already}
        if edits := stubbed(history[turn], frozenset(live)):
            patches[turn] = replace(view.patch(turn), edits={**already, **edits}, notices=())
    return patches


def _stubbed(history: History, view: View, turns: range, spared: Spared, nbytes: Bytes) -> tuple[int, _Patches]:
    """As many of the newest of these turns as fit, as stubs, and the first of them."""
    patches: _Patches = {}
    for turn in reversed(turns):
        patch = TurnPatch(stubbed(history[turn], spared.get(turn, frozenset())))
        if turn not in spared:
            nbytes -= view.patched_bytes(history[turn], turn, patch)
        if nbytes < 0:
            return turn + 1, patches
        patches[turn] = patch
    return turns.start, patches


def _with_outdated_reads_marked(view: View, chosen: Selection) -> View:
    """A read that stays says so if its file has been edited since."""
    for read in chosen.files:
        if read.turn in view.kept and read.edited_in:
            patch = view.patch(read.turn)
            text = f"{read.text}\n[This file has been edited since this read, last in {label(read.edited_in)}]"
            view = view.with_patch(read.turn, replace(patch, edits={**patch.edits, str(read.ref): well_formed(text)}))
    return view


def _with_recent(history: History, before: View, view: View, limits: Limits) -> View:
    """The view with the savings on arrival made anew, since a result may have pointed to a twin that has now left."""
    for turn in range(view.cut, len(history)):
        if turn not in view.patches:
            earlier = before.patch(turn)
            if earlier.rounds or earlier.notices:
                view = view.with_patch(turn, replace(earlier, edits={}))
            view = arrival.received(history, view, turn, limits)
    return view
