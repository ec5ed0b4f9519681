"""Savings on results that the provider has not seen yet, which cost neither cache nor reasoning."""

import re
from dataclasses import replace

from bili_addon.fold.actions import Verb, same_file
from bili_addon.fold.history import Exchange, History, label
from bili_addon.fold.limits import Limits
from bili_addon.fold.stubs import BULK_BYTES, excerpt, lasting_text
from bili_addon.fold.text import clip, well_formed
from bili_addon.fold.units import Tokens
from bili_addon.fold.view import View

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
_REPEAT = "[Exactly the same output as the earlier call"
_OVERSIZE_SHARE, _EXCERPT_SHARE = 0.6, 1 / 6  # of the room
_LEAST_OVERSIZE = Tokens(3000)


def received(history: History, view: View, index: int, limits: Limits) -> View:
    """The view with this turn's results in their short forms, where they have any."""
    patch = view.patch(index)
    edits = {
        exchange.result.key: well_formed(text)
        for exchange in history[index].exchanges
        if (text := _improved(history, view, index, exchange, limits)) is not None
    }
    return view.with_patch(index, replace(patch, edits=edits)) if edits != patch.edits else view


def without_lost_twins(history: History, view: View) -> View:
    """The view with repeats in full again where the client has cleared the result that they pointed to."""
    for index in view.shown(len(history)):
        patch = view.patch(index)
        lost = {
            part.key
            for part in (history[index].parts if patch.edits else ())
            if patch.edits.get(part.key, "").startswith(_REPEAT) and not _twin(history, view, index, part.text)
        }
        if lost:
            edits = {key: text for key, text in patch.edits.items() if key not in lost}
            view = view.with_patch(index, replace(patch, edits=edits))
    return view


def _improved(history: History, view: View, index: int, exchange: Exchange, limits: Limits) -> str | None:
    result = exchange.result
    if result.media or result.stateful:
        return None
    least_oversize = limits.to_bytes(min(_LEAST_OVERSIZE, Tokens(limits.window // 8)))
    if result.nbytes > max(limits.share(_OVERSIZE_SHARE), least_oversize):
        short = excerpt(result, limits.share(_EXCERPT_SHARE), view.tool_name("decompress"))
        lasting = lasting_text(history[index], result)
        return short if lasting in short else f"{short}\n{lasting}"
    if result.nbytes > BULK_BYTES and (twin := _twin(history, view, index, result.text)):
        origin = f"{twin.result.tool} {clip(twin.action.locator, 200)}".strip()
        return f"{_REPEAT} `{origin}` above; also in {label(result.ref)}]"
    if exchange.action.verb is Verb.READ and exchange.is_placeholder:
        return _with_way_back(history, view, index, exchange)
    if exchange.action.verb is Verb.SKILL and view.log and view.tools and history[index].nbytes < 2 * BULK_BYTES:
        search = view.tool_name("search_context")
        return f"{result.text}\n[If this skill's text is not above, it left with a finished task. {search} finds it.]"
    if exchange.action.verb is Verb.RUN and "\x1b" in result.text:  # a file's escapes are content
        return _COLOURS.sub("", result.text) or None
    return None


def _with_way_back(history: History, view: View, index: int, exchange: Exchange) -> str | None:
    """A note that a file is unchanged, with the ref of the read that it means if that has been folded."""
    path = exchange.action.path
    refs = [entry.refs[Verb.READ] for entry in view.index if Verb.READ in entry.refs and same_file(entry.subject, path)]
    for turn in view.shown(index)[1:]:
        for read in history[turn].exchanges:
            if read.action.verb is Verb.READ and read.action.path == path and not read.is_placeholder:
                if read.action.lines == exchange.action.lines and read.result.key not in view.patch(turn).edits:
                    return None
                refs.append(read.result.ref)
    if not view.folds or not view.tools:
        return None
    restore, search = view.tool_name("decompress"), view.tool_name("search_context")
    newest = f'Its newest read is {{"blockId": "{label(max(refs))}"}} for {restore}. ' if refs else ""
    return f"{exchange.result.text}\n[That read has been folded. {newest}{search} finds any other.]"


def _twin(history: History, view: View, index: int, text: str) -> Exchange | None:
    """An earlier call in view whose result is this very text."""
    for earlier in view.shown(index)[1:]:
        for exchange in history[earlier].exchanges:
            if exchange.result.text == text and exchange.result.key not in view.patch(earlier).edits:
                return exchange
    return None
