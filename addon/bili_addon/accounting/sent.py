"""What accounting is told about an upstream request."""

from dataclasses import dataclass

from bili_addon.fold.limits import Limits
from bili_addon.fold.meter import Meter
from bili_addon.lane import Lane
from bili_addon.models.registry import Model
from bili_addon.store.ledger import Cause
from bili_addon.wire.base import Usage


@dataclass(frozen=True)
class Sent:
    conversation: str  # empty for a request that belongs to none
    lane: Lane
    at: float  # when it began
    model: Model
    limits: Limits
    meter: Meter  # before this request's usage has been taken in
    client_bytes: int  # of the request as the client sent it
    client_static_bytes: int  # of those, its system prompt, its tools and its opening
    sent_bytes: int  # of the view that went upstream
    miss_cause: Cause  # the reason, known beforehand, why the cache may miss
    cold: bool  # the provider is believed to have no cache of the conversation


@dataclass(frozen=True)
class Charge:
    """What a request was billed for, as reported or else as estimated."""

    usage: Usage
    context: int  # the size of the request in tokens, which is less than `usage.prompt` where that is a sum
    reported: bool = True  # `usage` is the provider's own
    sized: bool = True  # and so is `context`
    interrupted: bool = False  # the client left or the stream broke, so nobody knows what was billed
