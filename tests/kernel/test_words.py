"""What stays of the user's messages."""

import json

import pytest

from bili_addon.fold.history import Kind, Media, Part
from tests.kernel.conversation import Conversation

PASTES = {
    "log": "\n".join(f"09:{n // 60:02}:{n % 60:02} INFO worker-{n % 7} took batch {n} MID{n} ms" for n in range(900)),
    "chinese log": "\n".join(f"工作进程 {n % 7} 处理了批次 MID{n} 耗时 {n} 毫秒" for n in range(900)),
    "wordy log": "\n".join(f"worker finished handling the queued request MID{n} quickly" for n in range(900)),
    "code": "\n".join(f"def step_{n}(value):\n    return value + MID{n} \n" for n in range(900)),
    "fenced prose": "```\n" + "\n".join(f"The line MID{n} says something of note." for n in range(900)) + "\n```",
    "pages in json": json.dumps(
        [{"html": f"<p>It is MID{n} here. Read on, dear visitor. </p>" + "<g d='1 2'/>" * 90} for n in range(460)]
    ),
    "json": json.dumps([{"id": n, "name": f"MID{n} ", "tags": [1, 2]} for n in range(900)]),
}
TYPED = [
    "Whatever you find, do not change the order of the locks.",
    "无论如何都不要改变加锁的顺序",
    "ห้ามเปลี่ยนลำดับของล็อกเด็ดขาด",
    "don't touch src/locks.py:40",
]
BRIEF = "\n".join(f"Requirement {n}. The screen shows its totals in cents, and keeps them." for n in range(1400))


def message_with(paste):
    return "\n".join([TYPED[0], paste, TYPED[1], TYPED[3], paste, TYPED[2]])


@pytest.mark.parametrize("paste", PASTES)
@pytest.mark.parametrize("first", [True, False], ids=["first message", "later message"])
def test_typed_words_outlast_a_paste_wherever_they_stand(paste, first):
    message = message_with(PASTES[paste])
    conversation = Conversation(message) if first else Conversation()
    ref = "m00001" if first else conversation.say(message)
    assert message in conversation.folded()
    conversation.say("Yes, go ahead.")
    text = conversation.folded(2)
    assert [words for words in TYPED if words not in text] == []
    assert ("MID450 " in text, f" of {ref}]" in text) == (False, True)


def test_a_paste_in_a_block_of_its_own_folds_but_unknown_instructions_in_the_opening_stay():
    instructions = "Follow the house style in every file that you touch. " * 30
    conversation = Conversation([instructions, PASTES["log"], "Why does it hang?"])
    text = conversation.folded(taskBegan=conversation.say("Something else."), finished="A lock was mended.")
    assert (instructions in text, "MID450 " in text, "Why does it hang?" in text) == (True, False, False)


def test_words_on_the_line_of_a_paste_stay():
    conversation = Conversation()
    conversation.say(f"{TYPED[0]} {PASTES['json']} Why is the id missing?")
    conversation.say("Go ahead.")
    text = conversation.folded()
    assert (TYPED[0] in text, "Why is the id missing?" in text, "MID450 " in text) == (True, True, False)


def test_a_brief_stays_whole_through_follow_ups_until_its_task_is_over():
    conversation = Conversation(window=200_000)
    conversation.say(BRIEF)
    conversation.work(3).say("Yes, go ahead.")
    assert BRIEF in conversation.folded(3)
    began = conversation.say("Something else.")
    assert "Requirement 700." not in conversation.folded(taskBegan=began, finished="It was built.")


def test_a_brief_that_the_window_cannot_hold_keeps_its_ends():
    conversation = Conversation(window=70_000)
    conversation.say(f"{TYPED[0]}\n{BRIEF}\n{TYPED[1]}")
    text = conversation.folded(2)
    assert (TYPED[0] in text, TYPED[1] in text, "Requirement 700." in text) == (True, True, False)


def test_the_reply_that_a_message_answers_stays_before_it():
    conversation = Conversation().work(2)
    conversation.say("B, as you described.", reply="A: rewrite the table. B: fill it in batches of 500. Which?")
    for number in range(3):
        conversation.work(2).say(f"Also mind item {number}.", reply=f"Report {number}.")
    text = conversation.folded(2)
    assert text.index("batches of 500") < text.index("B, as you described.") < text.index("Report 2.")
    assert "Report 0." not in text


def test_words_beside_a_picture_stay_and_the_picture_while_it_is_the_newest_message():
    conversation = Conversation()
    words = "Make it look like this. " * 20
    conversation.say(Part(Kind.SAID, words, media=(Media("image/png", "AAAA", 800),)))
    conversation.folded()
    assert (conversation.view.kept, conversation.view.patch(1).edits) == ((1,), {})
    conversation.say("Now the footer.")
    assert (words.strip() in conversation.folded(), conversation.view.kept) == (True, ())


def test_a_recording_stays_while_its_task_lasts():
    conversation = Conversation()
    conversation.say(Part(Kind.SAID, media=(Media("audio/wav", "AAAA", 500),)))
    began = conversation.say("And then this.")
    conversation.folded(2)
    assert (conversation.view.kept, conversation.view.patch(1).edits) == ((1,), {})
    conversation.folded(taskBegan=began, finished="It was done.")
    assert conversation.view.kept == ()


def test_each_message_is_under_the_name_of_whoever_sent_it():
    conversation = Conversation()
    guest = conversation.say(Part(Kind.SAID, "Ship it tonight.", name="tomas"))
    notice = conversation.say("<task-notification>The build ended.</task-notification>")
    text = conversation.folded()
    assert f"[From tomas, {guest}]\nShip it tonight." in text
    assert f"[From the client, {notice}]" in text
    assert "[User, " not in text


def test_open_tasks_stay_and_closed_ones_leave():
    conversation = Conversation()
    for number, task in enumerate(("Rotate the key", "Backfill invoices"), 1):
        conversation.run("TaskCreate", {"subject": task}, f"Task #{number} created successfully: {task}")
    conversation.run("TaskUpdate", {"taskId": "1", "status": "completed"}, "Updated task #1 status")
    text = conversation.folded(2)
    assert ("Rotate the key" in text, "Backfill invoices" in text) == (False, True)


def test_nothing_that_bili_writes_holds_half_a_surrogate_pair():
    half = "broken \ud83d text "
    conversation = Conversation(delay=None, window=60_000)
    conversation.say(half * 3, reply=f"{half}?")
    conversation.run("write", {"path": f"{half}.py", "content": half * 50}, f"Saved {half}")
    conversation.run("bash", {"command": half}, half * 9000).run("bash", {"command": half * 50}, half * 200)
    for _ in range(3):
        conversation.folded()
        for kind, _, text in conversation.view.passages(conversation.in_view()):
            assert kind not in ("stub", "summary", "notice") or text.encode()
    assert conversation.asks[0].instruction("compress").encode()
