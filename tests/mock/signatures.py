"""Signatures that carry what they vouch for, so that checking one needs no memory of having issued it."""

import functools
from typing import NamedTuple

from tests.mock.prompt import digest

WIDTH = 16  # hexadecimal digits a field, which also makes a signature valid in both base64 alphabets
MASK = 2**64 - 1


class Seal(NamedTuple):
    serial: int
    subject: int = 0  # a digest of what is signed
    prefix: int = 0  # the fingerprint of all before it
    predecessor: int = 0  # the serial of the thinking before it

    def __str__(self):
        return "".join(f"{number:0{WIDTH}x}" for number in (*self, digest(*self)))


@functools.lru_cache(maxsize=20_000)
def unseal(signature):
    """None unless the signature is one of ours, unaltered."""
    try:
        seal = Seal(*(int(signature[at : at + WIDTH], 16) for at in range(0, WIDTH * len(Seal._fields), WIDTH)))
    except ValueError:
        return None
    return seal if str(seal) == signature else None


def chain(fingerprint, item):
    return hash((fingerprint, item.digest)) & MASK


def thinking_with_prefixes(prompt):
    """Each thinking item with the fingerprint of all before it, and the whole prompt's. Thinking is in neither."""
    found, fingerprint = [], 0
    for item in prompt.definitions + prompt.items:
        if item.kind == "thinking":
            found.append((item, fingerprint))
        else:
            fingerprint = chain(fingerprint, item)
    return found, fingerprint
