"""What a launch may spend: the amount that the user typed, and what the user is told about it."""

import re
from dataclasses import dataclass

_AMOUNT = re.compile(
    r"""(?P<sign>\$)?\s*
    (?P<number>\d{1,3}(?:[,_]\d{3}){1,4}(?:\.\d+)?|\d{1,15}(?:\.\d*)?|\.\d+)\s*
    (?P<scale>[kmb])?[\s-]*
    (?:(?P<dollars>\$|usd|dollars?)|(?P<tokens>t|tok|tokens?))?""",
    re.VERBOSE | re.IGNORECASE,
)
_SCALES = {"": 1, "k": 10**3, "m": 10**6, "b": 10**9}
_DOUBTFUL_DOLLARS = 10_000  # a bare number this large was probably meant as tokens, and as dollars would limit nothing
_TO_GO_ON = "To go on, resume with a new --max-spend, which counts from zero, or without one"
FINISHING = f"the launch came near its --max-spend, so the model was told to finish. {_TO_GO_ON}"
REFUSING = f"the launch reached its --max-spend, so calls were refused. {_TO_GO_ON}"
_FORMS = "give dollars, as in 20 or 7.50, or tokens, as in 5M, 800k or '2000000 tokens'"


@dataclass(frozen=True)
class SpendLimit:
    amount: float
    in_tokens: bool  # of input, cached or not, and output; otherwise in US dollars at list prices


def parse(text: str) -> SpendLimit:
    """Raises `ValueError`, with a message for the user."""
    found = _AMOUNT.fullmatch(text.strip())
    if not found or (found["sign"] and found["tokens"]):
        raise ValueError(f"{text[:40]!r} is not an amount: {_FORMS}")
    amount = float(found["number"].replace(",", "")) * _SCALES[(found["scale"] or "").lower()]
    says_dollars = bool(found["sign"] or found["dollars"])
    in_tokens = not says_dollars and bool(found["scale"] or found["tokens"])
    if amount <= 0 or (in_tokens and amount < 1):
        raise ValueError(f"{text[:40]!r} would allow no call: {_FORMS}")
    if not (says_dollars or in_tokens) and amount >= _DOUBTFUL_DOLLARS:
        raise ValueError(f"{text.strip()} could be dollars or tokens: write {amount:.0f}usd or {amount:.0f}tokens")
    return SpendLimit(amount, in_tokens)
