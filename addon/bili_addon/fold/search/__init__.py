"""Ranked search of originals and summaries.

    query -> keywords (`query`) -> scored passages (`ranking`) -> the best are read (`reading`) -> lines (`hits`)

`finding` runs those steps, and `listing` writes the answer. `terms` and `passages` say what the store's index holds,
and `index` is the interface to it.
"""

from bili_addon.fold.search.finding import Found, find
from bili_addon.fold.search.hits import Hit
from bili_addon.fold.search.listing import NO_MATCH, fitted, listed

__all__ = ["NO_MATCH", "Found", "Hit", "find", "fitted", "listed"]
