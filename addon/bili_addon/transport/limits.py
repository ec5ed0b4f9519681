"""Sizes and times that bound the transport."""

MAX_BODY_BYTES = 512 * 1024 * 1024
MAX_REPLY_BYTES = 64 * 1024 * 1024  # of one that is not streamed
MAX_HEADER_BYTES = 64 * 1024
READ_BYTES = 1024 * 1024
CONNECT_SECONDS = 30
