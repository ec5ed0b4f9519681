"""Mavis, known only by its session header."""

from bili_addon.dialects.client import Client, Session

_HEADER = "x-mavis-session-id"

CLIENT = Client(
    "mavis", sent_it=lambda sent: bool(sent.header(_HEADER)), session=lambda sent: Session(sent.header(_HEADER))
)
