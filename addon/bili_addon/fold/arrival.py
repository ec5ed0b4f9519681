"""Savings on results that the provider has not seen yet, which cost neither cache nor reasoning."""

import re
from dataclasses import replace

from bili_addon.fold.actions import Verb, same_file
from bili_addon.fold.history import Exchange, History, label
from bili_addon.fold.limits import Limits
from bili_addon.fold.stubs import BULK_BYTES, clip, excerpt
from bili_addon.fold.view import View

_COLOURS = re.compile(r"\x1b\[[0-9;]*[mK]")
_REPEAT = "[Exactly the same output as the earlier call"
_OVERSIZE_SHARE, _EXCERPT_SHARE = 0.6, 1 / 6  # of the room
_LEAST_OVERSIZE = 3000  # tokens


def received(history: History, view: View, index: int, limits: Limits) -> View:
    patch = view.patch(index)
    edits = {
        exchange.result.key: text
        for exchange in history[index].exchanges
        if (text := _improved(history, view, index, exchange, limits)) is not None
    }
    return view.with_patch(index, replace(patch, edits=edits)) if edits != patch.edits else view


def without_lost_twins(history: History, view: View) -> View:
    """A client that clears old results may have cleared the one that a repeat points to."""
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
    if result.nbytes > limits.to_bytes(max(limits.room * _OVERSIZE_SHARE, min(_LEAST_OVERSIZE, limits.window // 8))):
        return excerpt(result, limits.to_bytes(limits.room * _EXCERPT_SHARE))
    if result.nbytes > BULK_BYTES and (twin := _twin(history, view, index, result.text)):
        origin = f"{twin.result.tool} {clip(twin.action.locator, 200)}".strip()
        return f"{_REPEAT} `{origin}` above; also in {label(result.ref)}]"
    if exchange.action.verb is Verb.READ and exchange.is_placeholder:
        return _with_way_back(history, view, index, exchange)
    if exchange.action.verb is Verb.RUN and "\x1b" in result.text:  # a file's escapes are content
        return _COLOURS.sub("", result.text) or None
    return None


def _with_way_back(history: History, view: View, index: int, exchange: Exchange) -> str | None:
    """Some clients answer a repeated read by pointing to the first, and do not know that it has been folded."""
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
    newest = f'Its newest read is {{"blockId": "{label(max(refs))}"}} for decompress. ' if refs else ""
    return f"{exchange.result.text}\n[That read has been folded. {newest}search_context finds any other.]"


def _twin(history: History, view: View, index: int, text: str) -> Exchange | None:
    for earlier in view.shown(index)[1:]:
        for exchange in history[earlier].exchanges:
            if exchange.result.text == text and exchange.result.key not in view.patch(earlier).edits:
                return exchange
    return None
