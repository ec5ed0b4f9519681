"""Small helpers for the text that bili writes."""

from bili_addon.fold.history import byte_size
from bili_addon.fold.units import Bytes


def well_formed(text: str) -> str:
    """The text with U+FFFD for each half of a surrogate pair. Clients send those, and some providers refuse them."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def clip(text: str, length: int) -> str:
    """The start of the text as one line, of at most `length` characters and an ellipsis."""
    line = well_formed(" ".join(text[: 4 * length].split()))
    return line if len(line) <= length and len(text) <= 4 * length else line[:length] + "…"


def characters_in(text: str, nbytes: Bytes) -> int:
    """About how many characters of this text make up so many bytes."""
    return len(text) * nbytes // byte_size(text)
