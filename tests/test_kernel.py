"""The kernel alone, where a whole proxy would only hide the figures."""

from dataclasses import replace
from types import SimpleNamespace

import pytest

from bili_addon.dialects import ANY_CLIENT
from bili_addon.dialects.calls import action_of
from bili_addon.dialects.markup import own_words
from bili_addon.fold import policy, summary, tools
from bili_addon.fold.actions import Verb, reads_as_refusal
from bili_addon.fold.counting import TokenCount
from bili_addon.fold.history import Kind, Part, label, numbered_turn
from bili_addon.fold.limits import Limits, Prices
from bili_addon.fold.meter import Meter
from bili_addon.fold.prompts import PACKS
from bili_addon.fold.view import View

STATIC = 12_000


class Conversation(list):
    """A history, with a model that answers each request for a summary by the next call."""

    def __init__(self, **limits):
        self.limits = Limits(**{"window": 1_000_000, "static": STATIC} | limits)
        self.view, self.meter, self.draft = View(PACKS["default"], tools.definitions(PACKS["default"])), Meter(), None
        self.refs, self.folds, self.sizes = [1], [], []
        self.call([Part(Kind.SAID, "The task.")])

    def ref_at(self, index):
        return self.refs[index]

    def bytes_before(self, index):
        return sum(turn.nbytes for turn in self[:index])

    def work(self, calls, tokens=1000, **moment):
        for _ in range(calls):
            call = Part(Kind.CALL, call_id="1", tool="bash", arguments={"command": f"step {len(self)}"})
            self.call(
                [call, Part(Kind.RESULT, f"{len(self)}\n".ljust(self.limits.to_bytes(tokens), "x"), "1")], **moment
            )
        return self

    def call(self, parts, **facts):
        turn, next_ref = numbered_turn(parts, ANY_CLIENT, self.refs[-1])
        self.append(turn)
        self.refs.append(next_ref)
        moment = policy.PlanInput(
            self, self.view, self.meter, self.limits, self.limits.to_bytes(STATIC), self.draft, **facts
        )
        plan = policy.plan(moment)
        self.view, self.meter = plan.view, replace(plan.meter, turns=len(self))
        self.folds += [plan.fold] * bool(plan.fold)
        self.sizes.append(moment.size(plan.view))
        if ask := plan.ask:
            entry = {"startId": label(ask.refs[0]), "endId": label(ask.refs[-1] - 1), "summary": "Work. " * 50}
            self.draft, self.meter = (
                summary.accept(ask, entry),
                replace(self.meter, summaries=replace(self.meter.summaries, asked="a name")),
            )
        elif not self.meter.summaries.asked:
            self.draft = None


def test_an_answer_with_no_room_is_cut_rather_than_refused():
    conversation = Conversation().work(3)
    archive = SimpleNamespace(turns=lambda *_: iter(conversation))
    given = tools.ToolInput(conversation, conversation.view, conversation.limits, None, archive, 0, None)
    answer, _ = tools.answer("decompress", Part(Kind.CALL, arguments={"blockId": "m3"}), given)
    assert (answer.text[:4], "no room" in answer.text, answer.nbytes < 1000) == ("1\nxx", True, True)


def test_the_cheaper_the_cache_the_rarer_the_folds():
    counts = [len(Conversation(prices=Prices(read=read)).work(400).folds) for read in (0.025, 0.05, 0.1, 0.2)]
    assert counts == sorted(set(counts))


def test_the_context_stays_below_a_price_step():
    assert max(Conversation(prices=Prices(read=0.01), price_step=70_000).work(300).sizes) <= 70_000


def test_protected_turns_that_fill_the_budget_cause_no_shallow_folds():
    conversation = Conversation(window=80_000).work(60, tokens=4000)
    assert all(fold.before - fold.after > 12_000 for fold in conversation.folds)
    assert max(conversation.sizes) < conversation.limits.emergency


def test_a_window_that_the_newest_turns_nearly_fill_does_not_slide_with_every_call():
    conversation = Conversation(window=STATIC + 2500).work(60, tokens=280)
    assert len(conversation.folds) <= 20
    assert max(conversation.sizes) < STATIC + 2500


def test_a_summary_that_has_waited_is_added_to_rather_than_thrown_away():
    conversation = Conversation(prices=Prices(read=0.025)).work(35)
    ask = summary.offer(conversation, conversation.view, 10, conversation.limits)
    conversation.draft = summary.accept(ask, {"startId": "m2", "endId": label(ask.refs[-1] - 1), "summary": "Early."})
    conversation.meter = replace(
        conversation.meter, summaries=replace(conversation.meter.summaries, asked="a name", standby=True)
    )
    early, late = conversation.work(60).folds[0].blocks
    assert (early.summary, late.first_ref) == ("Early.", early.last_ref + 1)


def test_estimates_are_anchored_on_reports_and_learn_their_ratio():
    meter = TokenCount()
    for step in range(1, 40):
        meter = meter.after_report(100_000 + step * 4000, 20_000 + step * 2000, measured=True)
    ratio = meter.bytes_per_token(3.3)
    assert ratio == pytest.approx(2, abs=0.1)
    assert meter.estimate(meter.sent_bytes + 2000, ratio) == pytest.approx(meter.sent_tokens + 1000, abs=50)
    assert not meter.after_report(400_000, 4096, measured=True).measured


@pytest.mark.parametrize(
    ("tool", "arguments", "verb", "locator"),
    [
        ("Read", {"file_path": "/a/b.py", "offset": 10, "limit": 5}, Verb.READ, "/a/b.py lines 10-14"),
        ("view", {"path": "b.py", "view_range": [3, 9]}, Verb.READ, "b.py lines 3-9"),
        ("edit", {"filePath": "b.py", "oldString": "a", "newString": "b"}, Verb.EDIT, "b.py"),
        ("MultiEdit", {"file_path": "b.py", "edits": [{"old_string": "a", "new_string": "b"}]}, Verb.EDIT, "b.py"),
        ("apply_patch", {"input": "*** Begin Patch\n*** Update File: b.py\n-a\n+b"}, Verb.EDIT, "b.py"),
        ("write_file", {"file_path": "b.py", "content": "x"}, Verb.WRITE, "b.py"),
        ("shell", {"command": ["sed", "-n", "1,9p", "b.py"]}, Verb.READ, "sed -n 1,9p b.py"),
        ("grep", {"pattern": "TODO", "path": "src"}, Verb.RUN, "TODO src"),
        ("webfetch", {"url": "https://example.com/a"}, Verb.RUN, "https://example.com/a"),
        ("update_plan", {"plan": []}, Verb.PLAN, ""),
        ("odd", {"path": 7, "command": None}, Verb.RUN, ""),
    ],
)
def test_calls_are_understood_whatever_the_client_calls_them(tool, arguments, verb, locator):
    action = action_of(tool, arguments)
    assert (action.verb, action.locator) == (verb, locator)


def test_only_the_clients_own_closed_tags_are_taken_out_of_a_users_words():
    assert own_words("<system-reminder>a</system-reminder> Fix <b>it</b>.") == "Fix <b>it</b>."
    assert own_words("What is <system-reminder> for?") == "What is <system-reminder> for?"


@pytest.mark.parametrize(
    ("result", "refused"),
    [
        ("The user rejected permission to use this specific tool call.", True),
        ("The user doesn't want to proceed with this tool use.", True),
        ("Could not find the exact text in a.py.", True),
        ("apply_patch verification failed: no such file", True),
        ("Exit code: 1", True),
        ("Found 2 matches of the string to replace.", True),
        ("Exit code: 0\nSuccess. Updated the following files:\nM not_found.py", False),
        ("The file /src/error.py has been updated.", False),
        ("Edit applied successfully.\n\nLSP errors detected in this file", False),
        ("", False),
    ],
)
def test_a_refused_change_is_known_by_its_words(result, refused):
    assert reads_as_refusal(result) is refused
