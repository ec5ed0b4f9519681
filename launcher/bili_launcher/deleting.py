"""Deleting conversations for a command, and saying what that has left on the disk."""

import sqlite3

import click

from bili_addon.store import removal, space
from bili_launcher import lanes
from bili_launcher.options import say

_WORTH_A_WORD = 1_000_000  # bytes


def delete(db: sqlite3.Connection, conversations: list[str], rewrite: bool = False) -> int:
    """Delete these, and finish any deletion that was cut off. Returns the bytes by which the file has shrunk."""
    before, alone = space.size(db), not lanes.instances()
    if rewrite and not alone:
        raise click.ClickException("a rewrite would lock the store for too long; first end the proxies in `bili lanes`")
    is_gone = removal.remove(db, conversations, alone)
    if rewrite:
        space.rewrite(db)
        is_gone = space.empty_journal(db)
    if not is_gone:
        say("a program is reading the store, so its journal still has some of the text; run `bili gc` when that ends")
    if space.unused(db) > _WORTH_A_WORD:
        remedy = "" if alone else "; `bili gc` can give it back to the disk when no proxy is running"
        say(f"{space.unused(db) / 1e6:.0f} MB of the store is empty, and will be used again{remedy}")
    if shared := removal.still_shared(db, conversations):
        names = ", ".join(name[:8] for name in shared)
        say(f"some turns of {names} are kept, for a fork or a hand-off that rests on them")
    return max(before - space.size(db), 0)
