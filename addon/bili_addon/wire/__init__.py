"""One package a protocol, behind one interface. No I/O."""

from urllib.parse import urlsplit

from bili_addon.wire.anthropic import Anthropic
from bili_addon.wire.base import Wire
from bili_addon.wire.chat import Chat
from bili_addon.wire.gemini import Gemini
from bili_addon.wire.responses import Responses

WIRES: dict[str, Wire] = {wire.name: wire for wire in (Anthropic(), Chat(), Responses(), Gemini())}


def wire_for(url: str) -> Wire | None:
    """The protocol that a URL is for, by the end of its path, since gateways put anything before that."""
    path = urlsplit(url).path.rstrip("/")
    return next((wire for wire in WIRES.values() if wire.paths.search(path)), None)
