"""What a request's path, headers and fields say about its purpose, whichever client sent it."""

import re
from collections.abc import Mapping

from bili_addon.fold.history import Json
from bili_addon.wire.request import Request

_COUNTING = re.compile(r"(/count_tokens|/input_tokens|:countTokens|count-tokens:rawPredict)/?$")
_SIGNED = re.compile(r"AWS4-|HMAC|^Signature ", re.IGNORECASE)
_BODY_DIGESTS = ("x-amz-content-sha256", "content-digest", "content-md5", "digest")
_LONG_CONTEXT = 1_000_000


def counts_tokens(url: str) -> bool:
    """Whether the request only asks how many tokens it has."""
    return bool(_COUNTING.search(url.partition("?")[0]))


def generates(url: str) -> bool:
    """Whether the request asks the model for a reply."""
    return not counts_tokens(url) and not url.partition("?")[0].rstrip("/").endswith("/responses/compact")


def is_aside(request: Request) -> bool:
    """Whether the protocol itself shows that the reply will not join the history: a compaction, or a probe."""
    return (
        any(part.tool == "compaction_trigger" for part in request.history[len(request.history) - 1].parts)
        or "compaction" in request.envelope.fields
        or (request.envelope.output_limit == 1 and not request.wire.reserves_output)
    )


def signs_body(headers: Mapping[str, str]) -> bool:
    """Whether a header vouches for the body, so that it must not be changed."""
    return bool(_SIGNED.search(headers.get("authorization", ""))) or any(name in headers for name in _BODY_DIGESTS)


def continues_thread(fields: Json) -> bool:
    """Whether the request holds only what is new in an Anthropic message thread."""
    return isinstance(thread := fields.get("thread"), dict) and thread.get("type") == "continue"


def billed_as_extra_usage(reply_headers: Mapping[str, str]) -> bool:
    """Whether Anthropic says that a subscription's call was paid for outside its plan."""
    return reply_headers.get("anthropic-ratelimit-unified-overage-in-use", "").lower() == "true"


def declared_window(headers: Mapping[str, str]) -> int | None:
    """The window that the client asks for by a header, if it does."""
    return _LONG_CONTEXT if "context-1m" in headers.get("anthropic-beta", "") else None
