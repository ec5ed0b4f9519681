"""Taking credentials out of text that is logged or shown."""

import re

_SECRETS = [
    (re.compile(r"://[^\s/]*@"), "://"),
    (re.compile(r"\?[\w.%-]+=[^\s'\"]*"), ""),
    (re.compile(r"(?i)\b(bearer|basic) [\w.~+/=-]{16,}"), r"\1 <hidden>"),
    (re.compile(r"(?i)(api[-_]?key['\"]?[:=,] ?b?['\"]?)[\w.~+/=-]+"), r"\1<hidden>"),
    # Providers quote a refused key in their error messages.
    (re.compile(r"\b(?:sk-|AIza|gh[opsu]_|xai-|gsk_)[\w-]{16,}"), "<hidden>"),
]


def redact(text: str) -> str:
    """Remove the user info and query of URLs, and whatever looks like a key."""
    for pattern, replacement in _SECRETS:
        text = pattern.sub(replacement, text)
    return text
