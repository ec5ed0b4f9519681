"""One fold: the view that follows from an old one, a summary if there is one, and how deep to go."""

from dataclasses import dataclass, replace

from bili_addon.fold import arrival, head, index, working_set, zones
from bili_addon.fold.history import History, Kind
from bili_addon.fold.stubs import stubbed
from bili_addon.fold.summary import Draft
from bili_addon.fold.terms import Terms
from bili_addon.fold.view import UNTREATED, Holds, Treatment, View

_INDEX_SHARE = 0.025  # of the room
_LONGEST_INDEX_PASS = 500


@dataclass(frozen=True)
class Depth:
    stubs_room: int | None = None  # tokens for stubbed turns that no summary covers; unset, they stay whole
    working_set: bool = True
    standing: bool = True
    head_scale: float = 1


def rewrite(history: History, view: View, terms: Terms, depth: Depth, draft: Draft | None = None) -> View:
    recent = zones.recent_start(history, view, terms)
    spared = zones.standing(history, view.shown(len(history)), terms, depth.standing)
    if depth.working_set:
        for turn, refs in working_set.choose(history, view, recent, terms).items():
            spared[turn] = spared.get(turn, frozenset()) | refs
    covered = max(view.covered, draft.through if draft else 0)
    cut, treatments = _thinned(history, view, terms, depth, spared, range(max(view.cut, min(covered, recent)), recent))
    kept = tuple(sorted(turn for turn in spared if turn < cut))
    treatments |= {turn: Treatment(stubbed(history[turn], spared[turn])) for turn in kept}
    if 0 in view.treatments:
        treatments[0] = view.treatments[0]
    folded = replace(
        _with_head(history, view, terms, depth, draft, cut),
        cut=cut,
        kept=kept,
        covered=max(covered, cut),
        bare=len(history) if terms.binds_thinking else view.bare,
        treatments=treatments,
    )
    for turn in range(cut, len(history)):
        if turn not in treatments:
            # Derived afresh, since a result may have pointed to a twin that has now left.
            rounds = view.treatment(turn)
            if rounds.rounds or (rounds.notices and turn == len(history) - 1):
                folded = folded.treating(turn, replace(rounds, edits={}))
            folded = arrival.received(history, folded, turn, terms)
    return folded


def _thinned(
    history: History, view: View, terms: Terms, depth: Depth, spared: dict[int, frozenset[int]], turns: range
) -> tuple[int, dict[int, Treatment]]:
    """Stub the turns between the summaries and the recent zone. Returns where they now begin."""
    treatments: dict[int, Treatment] = {}
    stale = working_set.replaced(history, view) if turns and depth.stubs_room is None else set()
    left = terms.weight(depth.stubs_room or 0)
    for turn in reversed(turns):
        if depth.stubs_room is None:
            # Until a summary has been written from them, only stale file contents go.
            already = view.treatment(turn).edits
            live = {part.ref for part in history[turn].parts if part.ref not in stale and part.key not in already}
            if edits := stubbed(history[turn], frozenset(live)):
                treatments[turn] = replace(view.treatment(turn), edits=edits, notices=())
            continue
        treatment = Treatment(stubbed(history[turn], spared.get(turn, frozenset())))
        left -= replace(view, treatments={turn: treatment}).turn_weight(history, turn) if turn not in spared else 0
        if left < 0:
            return turn + 1, treatments
        treatments[turn] = treatment if treatment.edits else UNTREATED
    return turns.start, treatments


def _with_head(history: History, view: View, terms: Terms, depth: Depth, draft: Draft | None, cut: int) -> View:
    fold = view.folds + 1
    sections = view.head or (head.preface(fold, bool(view.tools)),)
    said = (part for turn in range(view.cut, cut) for part in history[turn].of(Kind.SAID))
    added = [head.words(part, fold, terms) for part in said]
    covered, next_block = view.covered, view.next_block
    for block in draft.blocks if draft else ():
        next_block = block.number + 1
        if block.sources:
            sections = head.with_distilled(sections, block, fold)
        else:
            added.append(head.block_section(block, fold))
    if draft:
        covered = max(covered, draft.through)
    if cut > covered:
        added.append(head.gap(history.ref_at(covered), history.ref_at(cut) - 1, fold))
    added.sort(key=lambda section: section.holds is Holds.BLOCK)
    leaving = (history[turn] for turn in range(max(view.cut, cut - _LONGEST_INDEX_PASS), cut))
    entries = index.extended(view.index, leaving, terms.weight(terms.room * _INDEX_SHARE * depth.head_scale))
    checkpoint = (draft and draft.checkpoint) or view.checkpoint
    shown = f"[Checkpoint, as of the newest summary]\n{checkpoint}" if checkpoint and depth.head_scale else ""
    return replace(
        view,
        folds=fold,
        head=head.bounded((*sections, *added), terms, depth.head_scale),
        desk="\n\n".join(text for text in (shown, index.text(entries)) if text),
        checkpoint=checkpoint,
        index=entries,
        next_block=next_block,
    )
