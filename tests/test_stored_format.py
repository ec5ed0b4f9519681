"""Pins what stores hold: the field names on disk, and what the identity hash depends on.

A renamed field would load as its default without an error, and a changed hash would make every stored conversation a
stranger. The records and digests here are format 1's. Never edit them to make a test pass.
"""

import json
from copy import deepcopy
from dataclasses import fields

import pytest

from bili_addon.fold.history import Part
from bili_addon.fold.meter import Meter
from bili_addon.fold.summary import PendingSummary
from bili_addon.fold.view import Block, View
from bili_addon.store import codec, records
from bili_addon.wire import WIRES
from bili_addon.wire.request import Request

PART = {
    "kind": "result",
    "text": "a",
    "call_id": "b",
    "tool": "c",
    "arguments": {"weight": 1},
    "failed": True,
    "media": [{"mime": "image/png", "data": "AAAA", "tokens": 2}],
    "stateful": True,
    "ref": 3,
    "key": "3",
    "place": [4, 5],
}
BLOCK = {"number": 1, "tier": 2, "first_ref": 3, "last_ref": 4, "summary": "a", "sources": [5]}
SUMMARY = {"through": 1, "blocks": [BLOCK], "checkpoint": "a", "requested": True}
SECTION = {
    "holds": "code",
    "text": "a",
    "fold": 1,
    "first_ref": 2,
    "last_ref": 3,
    "block": 4,
    "tier": 5,
    "path": "b",
    "verb": "edited",
    "stale": True,
}
PATCH = {
    "edits": {"3": "a"},
    "notices": ["b"],
    "rounds": [{"messages": ["{}"], "answers": [PART], "weight": 1}],
    "protocol": "chat",
    "paused": True,
}
VIEW = {
    "pack": {
        "name": "a",
        "guide": "b",
        "tool_descriptions": {"compress": "c"},
        "summary_rules": "d",
        "distil_rules": "e",
        "checkpoint_every": 1,
    },
    "tools": [{"name": "a", "description": "b", "parameters": {"type": "object"}}],
    "folds": 1,
    "head": [SECTION],
    "desk": ["a"],
    "checkpoint": "b",
    "index": [{"subject": "a", "refs": {"read": 1}, "outline": "b"}],
    "cut": 3,
    "kept": [2],
    "covered": 4,
    "bare": 5,
    "next_block": 6,
    "treatments": {"2": PATCH},
    "rules": ["c"],
}
METER = {
    "turns": 1,
    "model": "a",
    "at": 2.5,
    "sent_weight": 3,
    "sent_tokens": 4,
    "measured": True,
    "grown_weight": 5,
    "grown_tokens": 6,
    "uncached": 7,
    "output_limit": 8,
    "fixed_digest": 9,
    "rent": 10,
    "asked": "b",
    "failures": 11,
    "quiet_until": 12,
    "checkpoint_at": 13,
    "rules_at": 14,
    "recalled": ["c"],
    "follows": "d0",
    "recall_from": 15,
    "unbilled_fold": ["stub", 16, 17],
    "raw_weight": 18,
    "alone": 19,
}
RECORDS = {Part: PART, Block: BLOCK, PendingSummary: SUMMARY, View: VIEW, Meter: METER}

HASHED_TAGS = [
    "system-reminder",
    "environment_context",
    "environment_details",
    "session_context",
    "user_instructions",
    "turn_aborted",
    "current_datetime",
    "system",
]


def holds_all_of(written, record):
    """Later formats may add fields."""
    if isinstance(record, dict):
        return all(key in written and holds_all_of(written[key], value) for key, value in record.items())
    if isinstance(record, list):
        return len(written) == len(record) and all(map(holds_all_of, written, record))
    return written == record


def read_and_written(record, kind):
    if kind is Meter:
        return records.meter_record(records.meter_from(record))
    if kind is View:
        view = records.view_from(record)
        return dict(records.view_field(field.name, getattr(view, field.name)) for field in fields(view))
    return codec.plain(codec.typed(record, kind))


@pytest.mark.parametrize("kind", RECORDS, ids=lambda kind: kind.__name__)
def test_every_stored_field_is_read_and_written_under_its_name(kind):
    written = json.loads(json.dumps(read_and_written(deepcopy(RECORDS[kind]), kind)))
    assert holds_all_of(written, RECORDS[kind]), written


def last_turn(said):
    call = {"type": "tool_use", "id": "toolu_1", "name": "bash", "input": {"command": "ls 目录"}}
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}}
    thinking = {"type": "thinking", "thinking": "Hm.", "signature": "s"}
    result = {"type": "tool_result", "tool_use_id": "toolu_1", "content": '{"output": "a\\nb"}'}
    messages = [
        {"role": "user", "content": "The task."},
        {"role": "assistant", "content": [thinking, {"type": "text", "text": "I will look. "}, call]},
        {"role": "user", "content": [result, image, {"type": "text", "text": said}]},
    ]
    return Request(WIRES["anthropic"], json.dumps({"model": "m", "messages": messages}).encode()).history.spans[-1]


def test_the_identity_of_a_history_is_fixed():
    turn = last_turn("Go on.")
    assert (turn.hash.hex(), turn.outline.hex(), turn.refs) == (
        "490dfca6bf5ef81853ada0fd3e4a89b5",
        "b45840e350354753d402d0ce51db8c5a",
        6,
    )


@pytest.mark.parametrize("tag", HASHED_TAGS)
def test_the_hash_leaves_out_these_tags(tag):
    assert last_turn(f"<{tag}>It is noon.</{tag}>Go on.").hash == last_turn("Go on.").hash


@pytest.mark.parametrize("tag", ["task-notification", "ide_opened_file", "local-command-stdout", "turn-context"])
def test_the_hash_leaves_out_no_other_tag(tag):
    assert last_turn(f"<{tag}>It is noon.</{tag}>Go on.").hash != last_turn("Go on.").hash
