"""Views and meters under the names that they have on disk, where those differ from the names in the code."""

from dataclasses import fields, is_dataclass
from typing import Any

from bili_addon.fold.history import Json
from bili_addon.fold.meter import Meter
from bili_addon.fold.view import Holds, View
from bili_addon.store import codec

# A meter is stored flat, so the names of its parts' fields must differ from each other.
_METER_PARTS = {
    part.name: [f.name for f in fields(part.default)] for part in fields(Meter) if is_dataclass(part.default)
}
_METER_NAMES = {"sent_bytes": "sent_weight", "grown_bytes": "grown_weight", "raw_bytes": "raw_weight"}
_METER_FIELDS = {stored: name for name, stored in _METER_NAMES.items()}
_TITLED = (Holds.BLOCK, Holds.WORDS, Holds.CODE)


def meter_record(meter: Meter) -> Json:
    """A meter as it is stored."""
    record: Json = codec.plain(meter)
    for part in _METER_PARTS:
        record |= record.pop(part, {})
    return {_METER_NAMES.get(name, name): value for name, value in record.items()}


def meter_from(record: Json) -> Meter:
    """The meter in a record of any format."""
    flat = {_METER_FIELDS.get(name, name): value for name, value in record.items()}
    parts = {part: {name: flat.pop(name) for name in names if name in flat} for part, names in _METER_PARTS.items()}
    return codec.typed(flat | parts, Meter)


def view_field(name: str, value: Any) -> tuple[str, Any]:
    """One field of a view, as stored. Views are stored by the field, since few change from call to call."""
    record = codec.plain(value)
    if name != "patches":
        return name, record
    _rename_in_rounds(record, "nbytes", "weight")
    return "treatments", record


def view_from(record: Json) -> View:
    """The view in a record of any format."""
    patches = record.get("treatments", {})
    _rename_in_rounds(patches, "weight", "nbytes")
    for section in record.get("head", ()):
        if section["holds"] in _TITLED:  # format 1 did not say where a title ends, but each was one line
            section.setdefault("body_at", section["text"].find("\n") + 1)
    return codec.typed({"layout": 0} | record | {"patches": patches}, View)


def _rename_in_rounds(patches: Json, old: str, new: str) -> None:
    for patch in patches.values():
        for round_ in patch.get("rounds", ()):
            if old in round_:
                round_[new] = round_.pop(old)
