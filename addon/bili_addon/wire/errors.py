"""Reading providers' refusals. Their wording varies and changes, so it is matched loosely."""

import re
from dataclasses import dataclass, field
from enum import Enum, auto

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
    r"token count of [\d,]+ exceeds the limit of (?P<limit>[\d,]+)",
    r"maximum prompt length is (?P<limit>[\d,]+)",
)
_OVERFLOW = re.compile(
    r"prompt (is )?too long|input is too long|context_length_exceeded|exceeds? (the )?context (limit|window)"
    r"|maximum context length|maximum number of tokens allowed|exceeded model token limit|prompt exceeds max length"
    r"|exceed_context_size_error|longer than the context length|configured limit of|range of input length"
    r"|prompt token count of|maximum prompt length is|context window exceeds limit|greater than the context length",
    re.IGNORECASE,
)
_SENT = re.compile(rf'(?:too long: |resulted in |token count \(?|token count of |n_prompt_tokens\\?"?: ?){_N}')
_COUNTS_OUTPUT = re.compile(r"max_tokens|output tokens|in the (output|completion)", re.IGNORECASE)
_SIGNATURE = re.compile(
    r"invalid .?signature.? in .?thinking|invalid_encrypted_content|(invalid|corrupted) thought.signature"
    r"|of type .?reasoning.? was provided without its required following item|missing a thought_signature",
    re.IGNORECASE,
)
_SMALLEST_WINDOW = 256

_ABOUT_THE_REQUEST = (400, 403, 404, 413, 415, 422)
_MAY_BE_ABOUT_THE_REQUEST = (200, 500)  # an error inside a stream, or a server whose chat template has raised one
_PASSING = re.compile(r"overload|rate.?limit|quota|capacity|unavailable|timed? ?out|per minute", re.IGNORECASE)
_FINDS_FAULT = re.compile(r"invalid|malformed|unsupported|not supported|not allowed|must|template", re.IGNORECASE)
_LENGTH = re.compile(r"token|context|length|too (long|large|big)|长度|过长|上下文", re.IGNORECASE)


class Blame(Enum):
    """What an error says of the request that drew it."""

    REQUEST = auto()  # the same request would be refused again
    UNCLEAR = auto()  # only a repeat can tell
    PROVIDER = auto()  # a login, a quota or an outage: another form of the request would fare no better


@dataclass(frozen=True)
class Overflow:
    limit: int | None = None
    sent: int | None = None
    counts_output: bool = False  # the room asked for the reply is part of the excess
    in_bytes: bool = False
    wording: str = field(default="", compare=False)  # that gave the limit


def overflow(status: int, text: str) -> Overflow | None:
    """What the error tells of the window, if it is one of the known ways to say that a request is too large.

    Throttling also speaks of tokens, but teaches nothing.
    """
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


def blame(status: int, text: str) -> Blame:
    """Whether a simpler form of the request could be accepted where this one drew an error."""
    if status in _ABOUT_THE_REQUEST:
        return Blame.PROVIDER if "per minute" in text else Blame.REQUEST
    if status not in _MAY_BE_ABOUT_THE_REQUEST or _PASSING.search(text):
        return Blame.PROVIDER
    return Blame.REQUEST if _FINDS_FAULT.search(text) or speaks_of_length(text) else Blame.UNCLEAR


def speaks_of_length(text: str) -> bool:
    """Whether an error in unknown words may be an overflow. Only a smaller request that succeeds can confirm it."""
    return bool(_LENGTH.search(text))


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
