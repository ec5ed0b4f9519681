"""Cache breakpoints, which requests carry as marks on their blocks."""

import re

_MARK = rb'"cache_control"\s*:\s*\{'
_LIVES = (  # the first that matches decides
    (re.compile(rb'"prompt_cache_retention"\s*:\s*"24h"'), 24 * 3600),
    (re.compile(rb'"prompt_cache_(?:options|breakpoint)"\s*:\s*\{[^{}]*"12h"'), 12 * 3600),
    (re.compile(_MARK + rb'[^{}]*"1h"'), 3600),
    (re.compile(_MARK), 300),
)


def asked_seconds(body: bytes) -> int | None:
    """The cache life that a request asks for, in any protocol's words."""
    return next((seconds for pattern, seconds in _LIVES if pattern.search(body)), None)
