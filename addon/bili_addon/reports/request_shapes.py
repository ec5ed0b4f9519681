"""The shape of each upstream request, with no conversation text and no key, for `bili doctor --live` to report.

A shape is the request's JSON with each string replaced by its length, except under the few keys that hold a protocol's
own words. It shows what a provider refused, and is safe to attach to a bug report.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bili_addon.activity import TOKEN_LIKE
from bili_addon.fold.tools import REGISTRY
from bili_addon.redaction import redact
from bili_addon.transport.call import Call
from bili_addon.transport.limits import MAX_BODY_BYTES
from bili_addon.wire.encoding import decoded

PROTOCOL_KEYS = frozenset(
    {"type", "role", "model", "name", "ttl", "scope", "effort", "reasoning_effort", "status", "phase", "tool_choice"}
)
# An object under one of these has keys that the model or the user chose, so only its size is given.
FREE_FORM_KEYS = frozenset(
    {"input", "args", "arguments", "response", "input_schema", "parameters", "parametersJsonSchema", "schema"}
    | {"metadata", "client_metadata", "safeguards"}
)
SHOWN_HEADERS = frozenset(
    {"accept", "anthropic-beta", "anthropic-version", "content-encoding", "content-type", "openai-beta", "user-agent"}
)
PRODUCT = re.compile(r"[\w.-]{1,40}/[\d.]{1,20}")
LONGEST_WORD, LONGEST_ERROR = 64, 1000
QUOTATION_LENGTH, SHORTEST_SECRET = 12, 6  # an error that shares this many characters with the request quotes it


def append(file: Path, call: Call, status: int, error: str) -> None:
    """Add one JSON line about an upstream request, whose body is JSON, and how it was answered."""
    body = json.loads(decoded(call.body, call.content_encoding, MAX_BODY_BYTES) if call.content_encoding else call.body)
    url = urlsplit(call.url)
    headers = {name.lower(): value for name, value in call.headers.items()}
    if "user-agent" in headers:  # Only its product and version: the rest may hold anything.
        product = PRODUCT.match(headers["user-agent"])
        headers["user-agent"] = product[0] if product else "…"
    credentials = [value for name, value in headers.items() if name not in SHOWN_HEADERS]
    shape = shape_of(body)
    line = {
        "url": f"{url.hostname}{TOKEN_LIKE.sub('…', url.path)}",
        "status": status,
        "error": without_quotations(error, [*_private_strings(body)], [*credentials, *url.query.split("&")]),
        "hasOurTools": any(f'{name}"' in json.dumps(shape) for name in REGISTRY),
        "headers": {name: value if name in SHOWN_HEADERS else "…" for name, value in headers.items()},
        "body": shape,
    }
    with file.open("a", encoding="utf-8") as lines:
        lines.write(json.dumps(line) + "\n")


def shape_of(value: Any, key: str = "") -> Any:
    """`value` with its structure, numbers and protocol words, and nothing that anybody wrote."""
    match value:
        case dict() if key in FREE_FORM_KEYS:
            return f"<object of {len(json.dumps(value))} characters>"
        case dict():
            return {name: shape_of(item, name) for name, item in value.items()}
        case list():
            return [shape_of(item) for item in value]
        case str() if not _is_protocol_word(value, key):
            return f"<{len(value)} characters>"
        case _:
            return value


def without_quotations(error: str, texts: list[str], credentials: list[str]) -> str:
    """A provider's error message, with whatever it quotes from the request's texts or credentials cut out."""
    error = redact(error)
    for secret in (word for value in credentials for word in value.replace("=", " ").split()):
        if len(secret) >= SHORTEST_SECRET:
            error = error.replace(secret, "…")
    error = error[:LONGEST_ERROR]
    private = "\0".join([*texts, *map(json.dumps, texts), *credentials]) if error else ""
    quoted: set[int] = set()
    for start in range(len(error) - QUOTATION_LENGTH + 1):
        if error[start : start + QUOTATION_LENGTH] in private:
            quoted.update(range(start, start + QUOTATION_LENGTH))
    kept = (at for at in range(len(error)) if not {at, at - 1} <= quoted)
    return "".join("…" if at in quoted else error[at] for at in kept)


def _is_protocol_word(text: str, key: str) -> bool:
    return key in PROTOCOL_KEYS and len(text) <= LONGEST_WORD and " " not in text


def _private_strings(value: Any, key: str = "") -> Iterator[str]:
    match value:
        case dict():
            for name, item in value.items():
                yield from _private_strings(item, name)
        case list():
            for item in value:
                yield from _private_strings(item)
        case str() if not _is_protocol_word(value, key):
            yield value
