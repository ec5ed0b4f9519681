"""Replies that the proxy gives in its own name."""

import json

from aiohttp import web

from bili_addon.transport.limits import MAX_BODY_BYTES


def error_body(message: str) -> bytes:
    """An error as JSON. Every provider's clients look for `error.message`, so one shape serves them all."""
    return json.dumps({"type": "error", "error": {"type": "proxy_error", "message": f"bili: {message}"}}).encode()


def error_reply(status: int, message: str) -> web.Response:
    """An error that names bili as its source."""
    return web.Response(status=status, body=error_body(message), content_type="application/json")


def too_large() -> web.Response:
    """The reply to a request over the size limit."""
    return error_reply(413, f"the request is larger than {MAX_BODY_BYTES // 2**20} MB")
