"""The numbers that stand for terms in the search index.

The index holds no words. When SQLite moves rows between pages it can leave copies behind, which deleting the rows
does not overwrite, and a password must not stay readable there.

A key is a few bits of a hash of each of several beginnings of the term, and then of all of it. So terms that begin
alike have neighbouring keys. A few other terms fall among them by chance; search reads a passage before it shows it.
"""

from zlib import crc32

_BITS_BY_LENGTH = {4: 18, 5: 5, 6: 5, 7: 4, 9: 4, 12: 4}  # of the hash of the term's first so many bytes
_BITS = 63  # in all
_BITS_OF_WHOLE = _BITS - sum(_BITS_BY_LENGTH.values())


def key(term: str) -> int:
    number, data = 0, term.encode()
    for length, bits in _BITS_BY_LENGTH.items():
        number = number << bits | crc32(data[:length]) >> (32 - bits)
    return number << _BITS_OF_WHOLE | crc32(data) >> (32 - _BITS_OF_WHOLE)


def keys_from(prefix: str) -> range:
    """A range with the keys of all terms that begin with `prefix`, which has four characters or more."""
    free_bits = _BITS - sum(bits for length, bits in _BITS_BY_LENGTH.items() if length <= len(prefix.encode()))
    first = key(prefix) >> free_bits << free_bits
    return range(first, first + (1 << free_bits))
