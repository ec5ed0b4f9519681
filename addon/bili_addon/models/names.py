"""The one parser of model names, and the traits that follow from a name.

A name says which model the client asked for. Whether the host really serves that model is for `providers` and for
the replies to say.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

type Version = tuple[int, int]

_LONG_CONTEXT_SUFFIX = "[1m]"
_LONGEST_NAME = 200
# Routers decorate names: "anthropic/claude-x:beta", "us.anthropic.claude-x-v1:0", "claude-x@20250929".
_DECORATION = re.compile(r"^(\w+\.)*anthropic\.|(-v\d+)?[:@].*")
_FAMILY = re.compile(r"(?<![a-z])(claude|gpt|gemini|grok|kimi|qwen|deepseek|glm|minimax)(?![a-z])")
# "5", "5.1" or "5-1", but no date such as "0905" and no size such as "30b".
_VERSION = re.compile(r"(?<![\d.])(\d{1,2})(?![\db])(?:[.-](\d)(?![\db]))?")
_NEVER_RUN_AT_HOME = re.compile(r"claude|gemini|grok|codex|gpt-\d|^o\d")

GPT_BYTES_PER_TOKEN = 3.3


@dataclass(frozen=True)
class ModelName:
    """A model's name, taken apart."""

    full: str  # in lower case, with any router's decoration
    bare: str  # as its maker spells it
    family: str  # such as "claude" or "gpt"; empty if it is none that we know
    version: Version | None
    asks_for_long_context: bool

    @property
    def words(self) -> frozenset[str]:
        """The words that tell a family's models apart, such as "sonnet" or "mini"."""
        return frozenset(re.findall(r"[a-z]{2,}", self.bare))

    def is_gpt(self, major: int, minor: int = 0) -> bool:
        """Whether this is a GPT of that version or a later one."""
        return self.family == "gpt" and self.version is not None and self.version >= (major, minor)

    def is_claude(self, major: int, minor: int = 0) -> bool:
        """Whether this is a Claude of that version or a later one. A name with no version means the newest."""
        return self.family == "claude" and (self.version is None or self.version >= (major, minor))

    @property
    def binds_thinking(self) -> bool:
        """Whether the model's thinking is signed against all that came before it, so that a fold voids it."""
        return self.is_claude(5, 1)

    @property
    def keeps_thinking(self) -> bool:
        """Whether earlier thinking stays in the context when a user message follows it."""
        first_keeping = (4, 5) if "opus" in self.words else (4, 6)
        return self.is_claude(*first_keeping) or self.is_gpt(5)

    @property
    def bytes_per_token(self) -> float:
        """The usual ratio on source code, which serves until usage reports give a better one."""
        if self.is_claude(4, 7):
            return 2.3
        return 2.8 if self.family in ("claude", "gemini") else GPT_BYTES_PER_TOKEN

    @property
    def hosted_only(self) -> bool:
        """Whether the weights are closed, so that a private address which serves the model must be a gateway."""
        return bool(_NEVER_RUN_AT_HOME.search(self.bare))


@lru_cache(maxsize=2048)
def parse(text: str) -> ModelName:
    """Any text is a name. What cannot be read from it is left empty."""
    spelled = text.strip().lower()
    full = spelled.removesuffix(_LONG_CONTEXT_SUFFIX)[-_LONGEST_NAME:]
    bare = _DECORATION.sub("", full.rpartition("/")[2])
    family = _FAMILY.search(bare)
    number = _VERSION.search(bare, family.end()) if family else None
    version = (int(number[1]), int(number[2] or 0)) if number else None
    return ModelName(full, bare, family[1] if family else "", version, spelled.endswith(_LONG_CONTEXT_SUFFIX))
