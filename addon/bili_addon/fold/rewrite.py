"""One fold: the view that follows from an old one, a summary if there is one, and how deep to go."""

from dataclasses import dataclass, replace

from bili_addon.fold import arrival, head, index, standing, working_set
from bili_addon.fold.history import History
from bili_addon.fold.recent import recent_start
from bili_addon.fold.standing import Spared
from bili_addon.fold.stubs import moved_to_head, stubbed
from bili_addon.fold.summary import Draft
from bili_addon.fold.terms import Terms
from bili_addon.fold.view import Section, Treatment, View
from bili_addon.fold.working_set import Holding

_INDEX_SHARE = 0.02  # of the room
_LONGEST_INDEX_PASS = 500


@dataclass(frozen=True)
class Depth:
    stubs_room: int | None = None  # tokens for stubbed turns that no summary covers; unset, they stay whole
    working_set: bool = True
    standing: bool = True
    head_scale: float = 1


def rewrite(history: History, view: View, terms: Terms, depth: Depth, draft: Draft | None = None) -> View:
    recent = recent_start(history, view, terms)
    lasting = standing.turns(history, view.shown(len(history)), terms, depth.standing)
    files = working_set.survey(history, view, recent, terms)
    staying = files.staying if depth.working_set else []
    covered = max(view.covered, draft.through if draft else 0)
    unsummarised = range(max(view.cut, min(covered, recent)), recent)
    if depth.stubs_room is None:
        cut, treatments = unsummarised.start, _without_stale(history, view, unsummarised, files.replaced)
    else:
        cut, treatments = _stubbed(
            history, view, unsummarised, _sparing(lasting, staying), terms.weight(depth.stubs_room)
        )
    # A read stays where it is, as the result of a tool. The model's own code moves to the head, which stays cached.
    spared = _sparing(lasting, [holding for holding in staying if not holding.written])
    callers = standing.callers(history, view.shown(len(history)), [*spared, *range(cut, len(history))])
    kept = tuple(sorted(turn for turn in {*spared, *callers} if turn < cut))
    treatments |= _kept_treatments(history, kept, spared)
    treatments |= {0: view.treatments[0]} if 0 in view.treatments else {}
    code = [holding for holding in staying if holding.written and holding.turn < cut]
    sections = head.with_code(_grown_head(history, view, terms, draft, cut), view.folds + 1, code, files.replaced)
    holds_task = not any(history[turn].typed for turn in range(cut, len(history)))
    sections = head.bounded(sections, terms, depth.head_scale, holds_task)
    folded = replace(
        _with_desk(history, view, terms, depth, draft, cut),
        folds=view.folds + 1,
        head=head.swept(sections, view.head, {holding.ref for holding in code}, always=not depth.working_set),
        cut=cut,
        kept=kept,
        covered=max(covered, cut),
        bare=_bare(history, view, treatments, [*kept, *range(cut, recent)], terms),
        next_block=draft.blocks[-1].number + 1 if draft else view.next_block,
        treatments=treatments,
    )
    return _with_recent(history, view, folded, terms)


def inherited(history: History, view: View, terms: Terms) -> View:
    """A view that comes from another spelling of this history names parts by other refs, so it brings no edits."""
    spared = standing.turns(history, view.shown(len(history)), terms)
    return replace(view, treatments={**view.treatments, **_kept_treatments(history, view.kept, spared)})


def _kept_treatments(history: History, kept: tuple[int, ...], spared: Spared) -> dict[int, Treatment]:
    return {
        turn: Treatment(moved_to_head(history[turn]) | stubbed(history[turn], spared.get(turn, frozenset())))
        for turn in kept
    }


def _bare(history: History, view: View, treatments: dict[int, Treatment], old: list[int], terms: Terms) -> int:
    """Without its hidden rounds, a turn holds reasoning that has lost the call that it led to."""
    if terms.binds_thinking:
        return len(history)
    unpaired = [
        turn for turn in old if view.treatment(turn).rounds and turn in treatments and not treatments[turn].rounds
    ]
    return max(view.bare, max(unpaired) + 1) if unpaired and terms.pairs_thinking else view.bare


def _sparing(lasting: Spared, holdings: list[Holding]) -> Spared:
    spared = dict(lasting)
    for holding in holdings:
        if holding.turn:
            spared[holding.turn] = spared.get(holding.turn, frozenset()) | {holding.ref}
    return spared


def _without_stale(history: History, view: View, turns: range, stale: set[int]) -> dict[int, Treatment]:
    """Until a summary has been written from these turns, only file contents that were replaced become stubs."""
    treatments = {}
    for turn in turns:
        already = view.treatment(turn).edits
        live = frozenset(part.ref for part in history[turn].parts if part.ref not in stale and part.key not in already)
        if edits := stubbed(history[turn], live):
            treatments[turn] = replace(view.treatment(turn), edits=edits, notices=())
    return treatments


def _stubbed(
    history: History, view: View, turns: range, spared: Spared, weight: int
) -> tuple[int, dict[int, Treatment]]:
    """As many of the newest of these turns as fit, as stubs, and the first of them."""
    treatments: dict[int, Treatment] = {}
    for turn in reversed(turns):
        treatment = Treatment(stubbed(history[turn], spared.get(turn, frozenset())))
        if turn not in spared:
            weight -= replace(view, treatments={turn: treatment}).turn_weight(history, turn)
        if weight < 0:
            return turn + 1, treatments
        treatments[turn] = treatment
    return turns.start, treatments


def _grown_head(history: History, view: View, terms: Terms, draft: Draft | None, cut: int) -> tuple[Section, ...]:
    fold = view.folds + 1
    sections = view.head or (head.preface(fold, bool(view.tools)),)
    added = [section for turn in range(view.cut, cut) for section in head.words_in(history[turn], fold, terms)]
    for block in draft.blocks if draft else ():
        if block.sources:
            sections = head.with_distilled(sections, block, fold)
        else:
            added.append(head.block_section(block, fold))
    if cut > (covered := max(view.covered, draft.through if draft else 0)):
        added.append(head.gap(history.ref_at(covered), history.ref_at(cut) - 1, fold))
    return (*sections, *added)


def _with_desk(history: History, view: View, terms: Terms, depth: Depth, draft: Draft | None, cut: int) -> View:
    leaving = (history[turn] for turn in range(max(view.cut, cut - _LONGEST_INDEX_PASS), cut))
    entries = index.extended(view.index, leaving, terms.weight(terms.room * _INDEX_SHARE * depth.head_scale))
    checkpoint = (draft and draft.checkpoint) or view.checkpoint
    desk: tuple[str, ...] = ("[Checkpoint, as of the newest summary]", checkpoint, "") if checkpoint else ()
    desk += (index.text(entries),) if entries else ()
    return replace(view, desk=desk, checkpoint=checkpoint, index=entries)


def _with_recent(history: History, before: View, view: View, terms: Terms) -> View:
    """Savings on arrival are derived afresh, since a result may have pointed to a twin that has now left."""
    for turn in range(view.cut, len(history)):
        if turn not in view.treatments:
            earlier = before.treatment(turn)
            if earlier.rounds or earlier.notices:
                view = view.treating(turn, replace(earlier, edits={}))
            view = arrival.received(history, view, turn, terms)
    return view
