"""Reading providers' refusals. Their wording varies and changes, so it is matched loosely."""

import re
from dataclasses import dataclass, field

from bili_addon.fold.history import Json
from bili_addon.wire.parts import json_object

_N = r"(\d[\d,]*)"
_LIMITS = (
    rf"too long: {_N} tokens > (?P<limit>[\d,]+)",
    r"exceed context limit: \d+ \+ \d+ > (?P<limit>\d+)",
    r"configured limit of (?P<limit>[\d,]+) tokens",
    r"maximum context length is (?P<limit>[\d,]+)",
    r"maximum number of tokens allowed \(?(?P<limit>[\d,]+)",
    r"exceeded model token limit: ?(?P<limit>[\d,]+)",
    r'n_ctx\\?"?: ?(?P<limit>\d+)',
)
_OVERFLOW = re.compile(
    r"prompt (is )?too long|input is too long|context_length_exceeded|exceeds? (the )?context (limit|window)"
    r"|maximum context length|maximum number of tokens allowed|exceeded model token limit|prompt exceeds max length"
    r"|exceed_context_size_error|longer than the context length|configured limit of|range of input length",
    re.IGNORECASE,
)
_SENT = re.compile(rf'(?:too long: |resulted in |token count \(?|n_prompt_tokens\\?"?: ?){_N}')
_COUNTS_OUTPUT = re.compile(r"max_tokens|output tokens|in the (output|completion)", re.IGNORECASE)
_SIGNATURE = re.compile(
    r"invalid .?signature.? in .?thinking|invalid_encrypted_content|(invalid|corrupted) thought.signature"
    r"|of type .?reasoning.? was provided without its required following item|missing a thought_signature",
    re.IGNORECASE,
)
_SMALLEST_WINDOW = 256


@dataclass(frozen=True)
class Overflow:
    limit: int | None = None
    sent: int | None = None
    counts_output: bool = False  # the room asked for the reply is part of the excess
    in_bytes: bool = False
    wording: str = field(default="", compare=False)  # that gave the limit


def overflow(status: int, text: str) -> Overflow | None:
    """Throttling also speaks of tokens, but teaches nothing about the window."""
    if status == 429 or not _OVERFLOW.search(text):
        return Overflow(in_bytes=True) if status == 413 and "per minute" not in text else None
    found = next(filter(None, (re.search(pattern, text, re.IGNORECASE) for pattern in _LIMITS)), None)
    limit, sent = _number(found["limit"]) if found else 0, _SENT.search(text)
    return Overflow(
        limit if limit >= _SMALLEST_WINDOW else None,
        _number(sent[1]) if sent else None,
        bool(_COUNTS_OUTPUT.search(text)),
        wording=found[0] if found else "",
    )


def refuses_signature(status: int, text: str) -> bool:
    return status != 429 and bool(_SIGNATURE.search(text))


def refuses_tool_choice(status: int, text: str) -> bool:
    return status == 400 and "tool_choice" in text


def detail(status: int, text: str) -> Json:
    """The error object of a refusal, to be sent as an event once a stream has begun."""
    error = (json_object(text) or {}).get("error")
    return error if isinstance(error, dict) else {"message": f"the provider answered {status}: {text[:500]}"}


def _number(digits: str) -> int:
    return int(digits.replace(",", "")[:12] or 0)
