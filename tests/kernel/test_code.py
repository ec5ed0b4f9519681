"""Code is shown as it stands, with what came of it, or not at all."""

import json

import pytest

from tests.kernel.conversation import Conversation

BODY = "".join(f"    total += price_of(line_{n})\n" for n in range(12))
PATH = "/p/src/pay.py"


def edited(path=PATH, result="Edit applied."):
    return Conversation().run("edit", {"path": path, "old": "pass", "new": f"{BODY}    log_every(total)\n"}, result)


@pytest.mark.parametrize("later_folds", [0, 1])
@pytest.mark.parametrize(
    "edit",
    [
        {"old": "    log_every(total)\n", "new": "    return total\n"},
        {"old": "log_every", "new": "report"},
        {"old": "    log_every(total)\n\n\ndef other():", "new": "\n\ndef other():"},
        {"edits": [{"old": "import a", "new": "import b"}, {"old": "log_every(total)", "new": "pass"}]},
    ],
)
def test_lines_that_a_later_edit_changed_are_left_out(edit, later_folds):
    conversation = edited()
    conversation.folded(later_folds)
    text = conversation.run("edit", {"path": "src/pay.py", **edit}, "Edit applied.").folded()
    assert (BODY in text, "log_every" in text) == (True, False)


@pytest.mark.parametrize(
    ("command", "stays"),
    [
        ("rm src/pay.py", False),
        ("cd /p && rm -rf src/", False),
        ("rm src/*.py", False),
        ("git mv src/pay.py src/bill.py", False),
        ("sed -i 's/a|b/c/' src/pay.py", False),
        ("git checkout -- src/pay.py", False),
        ("git stash && pytest", False),
        ("cp backup.py src/pay.py", False),
        ("echo x > src/pay.py", False),
        ("cat other.py && black src/pay.py", False),
        ("python - <<E\nopen('src/pay.py', 'w')\nE", False),
        ("pytest src/pay.py 2>&1 | tail", True),
        ("grep -E 'rm|mv' src/pay.py", True),
        ("git add src/pay.py && git commit -m pay", True),
        ("rm other.py", True),
    ],
)
def test_code_leaves_when_a_command_may_have_changed_its_file(command, stays):
    assert (BODY in edited().run("bash", {"command": command}, "(no output)").folded()) is stays


@pytest.mark.parametrize("result", ["用户拒绝了此次写入", "ENOSPC: no space left on device", "Nothing was written."])
def test_code_is_shown_under_the_words_that_its_call_was_answered(result):
    text = edited(result=result).folded()
    assert text.index(result) < text.index(BODY)


def test_the_index_claims_no_change_that_the_result_did_not_confirm():
    [line] = [line for line in edited(result="Abgelehnt.").folded().split("\n") if line.startswith(f"- {PATH}")]
    assert ("edited" in line, "Abgelehnt." in line) == (False, True)


@pytest.mark.parametrize(
    ("quoted", "stays"), [("x = f(1,2)", True), ("x = f(1, 2)", False)], ids=["as written", "reformatted"]
)
def test_a_whole_file_leaves_when_an_edit_shows_that_something_else_changed_it(quoted, stays):
    conversation = Conversation().run("write", {"path": PATH, "content": f"{BODY}x = f(1,2)\n"}, "Saved.")
    text = conversation.run("edit", {"path": PATH, "old": quoted, "new": "pass"}, "Edit applied.").folded()
    assert (BODY in text, "x = f(1,2)" in text) == (stays, False)


@pytest.mark.parametrize(("new", "listed"), [("def subtotal(rows):", True), ("def net(rows):", False)])
def test_the_index_names_no_definition_that_an_edit_removed(new, listed):
    conversation = Conversation().run("write", {"path": PATH, "content": "def subtotal():"}, "Saved.")
    conversation.run("edit", {"path": PATH, "old": "def subtotal():", "new": new}, "Edit applied.").folded()
    assert ("subtotal" in conversation.view.index[0].outline) is listed


def test_a_tail_too_short_to_show_leaves_a_marker():
    conversation = Conversation().run(
        "edit", {"path": PATH, "old": "pass", "new": f"{BODY}    log(total)\n}}"}, "Edited."
    )
    conversation.run("edit", {"path": PATH, "old": "total += price_of(line_11)", "new": ""}, "Edited.").folded()
    assert conversation.view.code[0].text.endswith("price_of(line_10)\n[…]")


def test_a_read_that_stays_comes_before_its_edit_and_says_that_it_is_outdated():
    conversation = Conversation().work(25).run("read", {"path": PATH}, "def total():\n    pass  # as read\n" * 20)
    text = conversation.run("edit", {"path": PATH, "old": "pass", "new": BODY}, "Edit applied.").folded()
    assert text.index("# as read") < text.index("has been edited since") < text.index(BODY)


def test_the_index_leaves_out_scratch_files_searches_and_what_was_removed():
    conversation = Conversation().work(22)
    for path in ("src/kept.py", "/tmp/try.py", "src/gone.py"):
        conversation.run("write", {"path": path, "content": "x = 1"}, "Saved.")
    for command in ("rm src/gone.py", "make test", "grep -rn total src | head", "git status"):
        conversation.run("bash", {"command": command}, "ok")
    conversation.run("Grep", {"pattern": "total"}, "ok").work(1, ordered=True).run("ls", {}, "x" * 20_000)
    for _ in range(5):
        conversation.run("ls", {}, "ok")
    conversation.work(1, ordered=True)
    subjects = [entry.subject for entry in conversation.view.index if "step" not in entry.subject]
    assert subjects == ["src/kept.py", "bash rm src/gone.py", "bash make test"]


@pytest.mark.parametrize("lines", [100, 5000], ids=["stubs", "emergency"])
def test_no_call_is_shown_with_an_argument_cut_short(lines):
    conversation, content = Conversation(delay=None, window=50_000), "def step(value): return value\n" * lines
    for number in range(50):
        conversation.run("write", {"path": f"{number}.py", "content": f"# {number}\n{content}"}, "Saved.")
    calls = [(turn.parts[0], conversation.view.patch(index).edits) for index, turn in conversation.in_view().items()]
    shortened = [(call, edits) for call, edits in calls if call.arguments and call.key in edits]
    assert shortened
    for call, edits in shortened:
        assert json.loads(edits[call.key]) == {"path": call.arguments["path"]}
        assert "shown without its long content" in edits[str(call.ref + 1)]


def lines_of_a_plan(count):
    return "".join(f"Step {number} of the plan is to move one more module.\n" for number in range(count))


@pytest.mark.parametrize(("idle_calls", "stays"), [(0, True), (40, False)])
def test_a_long_file_that_the_model_wrote_stays_while_it_is_being_edited(idle_calls, stays):
    conversation = Conversation().run("write", {"path": "plan.md", "content": lines_of_a_plan(700)}, "Saved.")
    edit = {"path": "plan.md", "old": "Step 3 of the plan is to move one more module.", "new": "Step 3 is done."}
    conversation.work(22).run("edit", edit, "Edit applied.").work(idle_calls, tokens=50).folded()
    assert any("Step 650 of the plan" in piece.text for piece in conversation.view.code) is stays


def test_code_that_later_edits_have_left_in_scraps_is_not_shown():
    conversation = Conversation().run("write", {"path": "plan.md", "content": lines_of_a_plan(20)}, "Saved.")
    for number in range(1, 20, 2):
        line = f"Step {number} of the plan is to move one more module."
        conversation.run("edit", {"path": "plan.md", "old": line, "new": "Done."}, "Edit applied.")
    conversation.folded()
    assert conversation.view.code == ()


@pytest.mark.parametrize(("path", "stays"), [(PATH, True), ("/other/src/pay.py", False)])
def test_a_finished_tasks_code_stays_only_if_the_new_task_touches_that_very_file(path, stays):
    conversation = edited()
    began = conversation.say("Now the refunds.")
    conversation.run("edit", {"path": path, "old": "import a", "new": "import b"}, "Edit applied.")
    assert (BODY in conversation.folded(taskBegan=began, finished="Prices are summed.")) is stays


def test_code_is_titled_by_its_files_name_only_where_the_index_leaves_no_doubt_which_that_is():
    assert " of pay.py, answered" in edited().folded()
    twins = edited().run("edit", {"path": "/p/old/pay.py", "old": "pass", "new": BODY}, "Edit applied.").folded()
    assert (f" of {PATH}, answered" in twins, " of /p/old/pay.py, answered" in twins) == (True, True)
