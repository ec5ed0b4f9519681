"""Checks of what bili keeps on disk."""

import sqlite3
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from bili_addon import paths
from bili_addon.models import tokenizer
from bili_addon.reports.wording import counted
from bili_addon.store import database, windows
from bili_launcher import lanes
from bili_launcher.doctor.finding import Finding, Verdict

_FIX = "`bili doctor --fix`"


def store(fix: bool) -> Iterator[Finding]:
    """Check that the store opens, is whole and takes writes."""
    file = paths.store_file()
    if not file.exists():
        yield Finding("store", Verdict.OK, f"the first call will make {file}")
        return
    try:
        with database.opened() as db:
            if (verdict := db.execute("PRAGMA quick_check(1)").fetchone()[0]) == "ok":
                yield from _healthy(db, file)
                return
    except database.StoreError as error:
        if not error.damaged:
            remedy = "check the disk's free space, the file's owner and what else has it open"
            yield Finding("store", Verdict.PROBLEM, str(error), remedy if error.__cause__ else "run `bili update`")
            return
        verdict = str(error.__cause__)
    yield _damaged(file, verdict, fix)


def _healthy(db: sqlite3.Connection, file: Path) -> Iterator[Finding]:
    """The store's size, and the windows that it has learned."""
    with database.transaction(db):  # Fails where the file is locked or read-only.
        count = db.execute("SELECT count(*) FROM conversations").fetchone()[0]
    yield Finding("store", Verdict.OK, f"{file}: {counted(count, 'conversation')}, {file.stat().st_size / 1e6:.1f} MB")
    for model, tokens in windows.every(db):
        detail = f"{model} has {tokens:,} tokens, as learned from an overflow error"
        yield Finding("window", Verdict.NOTE, detail, "if that has changed, run `bili doctor --forget-windows`")


def _damaged(file: Path, cause: str, fix: bool) -> Finding:
    """With `fix`, and no proxy running, move a damaged store aside so that a new one is made."""
    detail = f"{file} is damaged ({cause})"
    if lanes.instances():
        return Finding("store", Verdict.PROBLEM, detail, f"stop the proxies in `bili lanes`, then run {_FIX}")
    if not fix:
        return Finding("store", Verdict.PROBLEM, detail, f"{_FIX} keeps it aside and starts a new one")
    kept = f"{file}.damaged-{time.strftime('%Y%m%d-%H%M%S')}"
    for suffix in ("", *database.JOURNAL_SUFFIXES):
        if (part := Path(f"{file}{suffix}")).exists():
            part.rename(f"{kept}{suffix}")
    return Finding("store", Verdict.FIXED, f"{detail}, and is kept as {kept}; the new one has no pinned rules")


def permissions(fix: bool) -> Finding:
    """Check that no other user can look into bili's folders."""
    folders = [folder for folder in (paths.data_dir(), paths.state_dir()) if folder.exists()]
    exposed = [folder for folder in folders if sys.platform != "win32" and folder.stat().st_mode & 0o077]
    if not exposed:
        return Finding("privacy", Verdict.OK, "no other user can read the store, the CA's key or the secret")
    detail = f"other users could look into {' and '.join(map(str, exposed))}"
    if not fix:
        return Finding("privacy", Verdict.WARNING, detail, f"{_FIX} shuts them out")
    for folder in exposed:
        folder.chmod(0o700)
    return Finding("privacy", Verdict.FIXED, detail)


def vocabulary(fix: bool) -> Finding:
    """Check that the tokenizer's vocabulary has been downloaded."""
    if tokenizer.present():
        return Finding("tokenizer", Verdict.OK, "the vocabulary is on disk")
    if not fix:
        detail = "no vocabulary, so what a provider has not yet counted is estimated by its size"
        return Finding("tokenizer", Verdict.NOTE, detail, f"{_FIX} downloads it")
    try:
        tokenizer.fetch()
    except OSError as error:
        return Finding("tokenizer", Verdict.NOTE, str(error)[:200], "try again with a network; bili works without it")
    return Finding("tokenizer", Verdict.FIXED, "the vocabulary was downloaded")
