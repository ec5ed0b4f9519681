"""Grok's command-line agent, known only by its session headers."""

from bili_addon.dialects.client import Client, Sent, Session


def _key(sent: Sent) -> str:
    return sent.header("x-grok-session-id") or sent.header("x-grok-conv-id")


CLIENT = Client("grok", sent_it=lambda sent: bool(_key(sent)), session=lambda sent: Session(_key(sent)))
