"""What a shell command may have done to files, as far as its words tell.

A command that names a file is taken to have changed it, unless its program is known not to. Guessing that way round
can only cost a re-read.
"""

import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from bili_addon.fold.actions import file_name, same_file

_LONGEST_COMMAND = 20_000  # characters that are looked at
_SEPARATOR = re.compile(r"&&|\|\||[;|\n]")
_QUOTED_SEPARATORS = re.compile(r"""(["'])[^"'\n]*[;|][^"'\n]*\1""")
_WORD = re.compile(r"[\w~./*@+-]+")
_REDIRECTED = re.compile(r">\s*['\"]?([\w~./@+-]+)")
_PREAMBLE = re.compile(r"\s*(?:(?:\w+=\S*|sudo|time|timeout \S+|xargs|(?:ba|z)?sh -l?c|do|then)\s+|[('\"])*")
_LOOKS = re.compile(
    r"(?:cd|ls|pwd|cat|nl|head|tail|less|wc|stat|file|tree|diff|cmp|[ef]?grep|rg|ag|echo|printf|which|sort|uniq|cut|jq|"
    r"true|sleep|find(?!.* -(?:delete|exec))|(?:sed|awk)(?!.* -\w*i)|"
    r"git (?:status|diff|log|show|grep|blame|ls-files))\b"
)
_RUNS = re.compile(
    r"(?!.*(?:--write|--fix|\bformat\b|\bfmt\b| -[ce] |<<))"
    r"(?:git (?:add|commit|push)|pytest|python[\d.]*|node|npm|npx|pnpm|yarn|bun|uv"
    r"|go|cargo|mix|make|tsc|mypy|ruff|chmod)\b"
)
_REMOVES = re.compile(r"(?:git )?(?:rm|unlink|del|Remove-Item)\b")
_MOVES = re.compile(r"(?:git )?mv\b")
_CHANGES_THE_TREE = re.compile(
    r"git (?:stash(?! (?:list|show))|reset --hard|(?:checkout|restore)(?: \S+)* \.(?:\s|$)|revert|apply|pull|merge"
    r"|rebase|cherry-pick|(?:checkout|switch) [\w/-]+\s*$)|patch\b"
)
_SEARCH_TOOL = re.compile(r"grep|glob|search|find|list|^ls$", re.IGNORECASE)


@dataclass(frozen=True)
class Effects:
    """What a command may have done."""

    names: frozenset[str] = frozenset()  # of files that it may have changed, in whatever folder it ran
    patterns: tuple[str, ...] = ()  # likewise, such as *.py
    removed: tuple[str, ...] = ()  # files, folders and patterns
    everything: bool = False  # it may have changed any file
    only_looks: bool = True

    def removes(self, path: str) -> bool:
        return any(_covers(named, path) for named in self.removed)

    def may_change(self, path: str) -> bool:
        name = file_name(path)
        if self.everything or name in self.names or self.removes(path):
            return True
        return any(fnmatchcase(name, pattern) for pattern in self.patterns)


@lru_cache(maxsize=1024)
def effects_of(tool: str, command: str) -> Effects:
    """Those of a call that is no read, write or edit of one file."""
    if _SEARCH_TOOL.search(tool):
        return Effects()
    command = command[:_LONGEST_COMMAND]
    changed = [path for path in _REDIRECTED.findall(command) if path != "/dev/null"]
    removed: list[str] = []
    everything, only_looks = False, not changed
    # A separator inside quotes belongs to a pattern or a script.
    for step in _SEPARATOR.split(_QUOTED_SEPARATORS.sub(lambda quoted: _SEPARATOR.sub(" ", quoted[0]), command)):
        step = step[preamble.end() :] if (preamble := _PREAMBLE.match(step)) else step
        if not step or _LOOKS.match(step):
            continue
        only_looks = False
        words = [word for word in _WORD.findall(step.partition(">")[0])[1:] if not word.startswith("-")]
        everything |= bool(_CHANGES_THE_TREE.match(step))
        if _REMOVES.match(step):
            removed += words
        elif _MOVES.match(step):
            removed += words[:-1]
            changed += words[-1:]
        elif not _RUNS.match(step):
            changed += _WORD.findall(step)
    names = frozenset(map(file_name, changed))
    return Effects(names, tuple(name for name in names if "*." in name), tuple(removed), everything, only_looks)


def _covers(named: str, path: str) -> bool:
    """Whether removing `named` removes this file."""
    named = named.removeprefix("./").rstrip("/")
    if "*" in named:
        return fnmatchcase(path, named) or fnmatchcase(path, f"*/{named}")
    return same_file(named, path) or f"/{named.lstrip('/')}/" in f"/{path}"
