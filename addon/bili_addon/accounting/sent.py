"""What accounting is told about an upstream request."""

from dataclasses import dataclass

from bili_addon.fold.limits import Limits
from bili_addon.fold.meter import Meter
from bili_addon.lane import Lane
from bili_addon.models.registry import Model
from bili_addon.store.ledger import Cause


@dataclass(frozen=True)
class Sent:
    conversation: str  # empty for a request that belongs to none
    lane: Lane
    at: float  # when the client's call began
    model: Model
    limits: Limits
    earlier: Meter  # after the conversation's previous call
    meter: Meter  # before this request's usage has been taken in
    folds: int
    client_bytes: int  # of the request as the client sent it
    sent_bytes: int  # of the view that went upstream
    miss_cause: Cause  # the reason, known beforehand, why the cache may miss
