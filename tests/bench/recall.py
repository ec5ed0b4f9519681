"""How well `search_context` finds the evidence for LoCoMo's questions, asked whole.

LoCoMo (Maharana et al., 2024) is ten long dialogues, with questions whose evidence its authors labelled. Give the path
of `data/locomo10.json` from snap-research/LoCoMo. Each dialogue is stored twice: as one long conversation, and as a
project with a conversation for each of its sessions, which a new conversation then searches.
"""

import json
import re
import tempfile
from datetime import datetime
from itertools import count
from pathlib import Path
from statistics import fmean

from bili_addon.fold.search import find
from bili_addon.fold.tools.search import ANSWER_BYTES, HITS, answer_for
from bili_addon.store import database, indexing
from tests.memory.stock import Stock, replied, said
from tests.mock.prompt import count_tokens

_FIRST = 10
_UNANSWERABLE = 5  # the category of questions that rest on a false premise
_LISTED_REF = re.compile(r"^((?:[0-9a-f]{8}:)?m\d+) ", re.MULTILINE)


def run(report, options):
    dialogues = json.loads(options.locomo.read_text("utf-8"))
    for name, apart in (("One long conversation", False), ("Earlier conversations", True)):
        with tempfile.TemporaryDirectory() as folder, database.opened(Path(folder) / "bili.db") as db:
            asked = [each for dialogue in dialogues for each in _ask(db, dialogue, apart)]
        answerable = [each for each in asked if each["category"] != _UNANSWERABLE]
        report.figure(f"{name}: evidence in the first ten messages, %", _percent(asked, "recall"), ">=", 72)
        report.figure(f"{name}: the same, without the unanswerable questions, %", _percent(answerable, "recall"))
        report.figure(f"{name}: the right session first, %", _percent(asked, "session"), ">=", 75.2)
        report.figure(f"{name}: tokens in an answer", fmean(each["tokens"] for each in asked), "<=", 1300)


def _percent(asked, key):
    return 100 * fmean(each[key] for each in asked)


def _ask(db, dialogue, apart):
    """The scores of each question that has evidence."""
    asker, messages = _store(db, dialogue, apart)
    indexing.catch_up(db)
    for question in dialogue["qa"]:
        evidence = set(re.findall(r"D\d+:\d+", " ".join(question["evidence"]))) & set(messages.values())
        if evidence:
            found = find(asker.library(), question["question"], HITS)
            answer = answer_for(found, ANSWER_BYTES, asker.provider, "decompress")
            first = [messages.get(ref, "") for ref in _LISTED_REF.findall(answer)][:_FIRST]
            yield {
                "category": question["category"],
                "recall": len(evidence.intersection(first)) / len(evidence),
                "session": bool(first) and _session_of(first[0]) in map(_session_of, evidence),
                "tokens": count_tokens(answer),
            }


def _session_of(message_id):
    return message_id.partition(":")[0]


def _store(db, dialogue, apart):
    """Returns the conversation that asks, and LoCoMo's id of each message by the ref that it sees."""
    talk, project, messages = dialogue["conversation"], f"/work/{dialogue['sample_id']}", {}
    asker = Stock(db, project)
    for number in count(1):
        if not (session := talk.get(f"session_{number}")):
            break
        at = datetime.strptime(talk[f"session_{number}_date_time"], "%I:%M %p on %d %B, %Y").timestamp()
        holder = Stock(db, project, title=session[0]["text"][:120]) if apart else asker
        prefix = f"{holder.id[:8]}:" if apart else ""
        # Whoever opens a session is its user. A turn is a reply and the message after it.
        for start in range(-1, len(session), 2):
            chosen = [(index, session[index]) for index in (start, start + 1) if 0 <= index < len(session)]
            refs = holder.add(*((replied if index % 2 else said)(_text(each)) for index, each in chosen), at=at)
            messages |= {prefix + ref: each["dia_id"] for ref, (_, each) in zip(refs, chosen, strict=True)}
    return asker, messages


def _text(message):
    """With its speaker's name, and the caption of a photo that came with it."""
    caption = f" [photo: {message['blip_caption']}]" if "blip_caption" in message else ""
    return f"{message['speaker']}: {message['text']}{caption}"
