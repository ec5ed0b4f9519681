"""A folded view shows code under the file that holds it, whichever tool wrote it."""

import json

import pytest

from tests.folding.rig import bulk
from tests.mock import Call, Reply

COMPLETED = "Script completed\nWall time 0.0 seconds\nOutput:\n\n"
CODE = "def total(rows): return sum(row.net for row in rows if row.booked)"
PATCH = f"*** Begin Patch\n*** Add File: sum.py\n+{CODE}\n*** End Patch"
FIRST = "def first_half(rows):\n    return sum(row.net for row in rows)\n"
SECOND = "def second_half(rows):\n    return max(row.net for row in rows)\n"


@pytest.mark.parametrize("protocol", ["chat", "responses"])
def test_a_write_that_the_user_refused_is_not_shown_as_made(rig_for, protocol):
    rig = rig_for(protocol)
    real, refused = (
        "def total(rows):\n    return sum(row.net for row in rows)\n",
        "def total(rows):\n    return 0  # " * 2,
    )
    rig.work(12)
    rig.step(Reply(calls=[Call("write", {"path": "sum.py", "content": real})]))
    rig.agent.tools = lambda call: "The user rejected permission to use this specific tool call."
    rig.step(Reply(calls=[Call("write", {"path": "sum.py", "content": refused})]))
    rig.agent.tools = rig.output
    rig.work_until_folded()
    text = rig.prompts[-1].text
    assert "rejected permission" not in text
    assert (real in text, refused in text) == (True, False)


def test_code_from_a_patch_of_two_files_is_shown_under_the_right_file(rig_for):
    rig = rig_for("responses")
    patch = (
        "*** Begin Patch\n*** Update File: client.py\n@@\n-RETRIES = 1\n+RETRIES = 5  # the network is flaky\n"
        "*** Update File: server.py\n@@\n-PORT = 80\n+PORT = 8080  # no longer needs root\n*** End Patch"
    )
    rig.step(Reply(calls=[Call("edit", {"input": patch})]))
    rig.work_until_folded()
    before, found, _ = rig.prompts[-1].text.partition("PORT = 8080")
    assert found
    assert "server.py" in before.rpartition("[Edit m")[2]


def test_a_patch_in_a_codex_script_is_shown_as_the_code_that_it_wrote(rig_for):
    rig = rig_for("responses")
    script = (
        f"await tools.apply_patch({json.dumps(PATCH)});\nconst results = await Promise.all([\n"
        '  tools.exec_command({cmd: "python3 -m py_compile sum.py"}),\n]);\nfor (const r of results) text(r.output);'
    )
    rig.run("exec", {"input": script}, COMPLETED)
    rig.work_until_folded()
    shown = rig.prompts[-1].text.partition(" of sum.py, answered")[2][:200]
    assert "exec_command" not in shown
    assert CODE in shown


@pytest.mark.parametrize("output", ["1 passed", "FAILED test_x"], ids=["control", "test failed"])
def test_a_patch_followed_by_a_failing_test_counts_as_made(rig_for, output):
    rig = rig_for("responses")
    script = f'await tools.apply_patch(`{PATCH}`);\ntext((await tools.exec_command({{cmd: "pytest -q"}})).output)'
    rig.run("exec", {"input": script}, COMPLETED + output)
    rig.work_until_folded()
    assert "sum.py (edited" in rig.prompts[-1].text


def test_a_read_that_the_client_calls_unchanged_says_where_the_folded_one_is(rig_for):
    rig, note = rig_for("anthropic"), "File unchanged since last read. Refer to the earlier result."
    rig.run("Read", {"file_path": "a.py"}, bulk("a.py", 200))
    rig.run("Read", {"file_path": "a.py"}, note)
    rig.step()
    assert rig.prompts[-1].results[-1].text == note
    rig.work_until_folded()
    rig.run("Read", {"file_path": "a.py"}, note)
    rig.step()
    assert '{"blockId": "m00003"}' in rig.prompts[-1].results[-1].text


def test_what_kimi_appended_is_not_shown_as_the_whole_file(rig_for):
    rig = rig_for("chat")
    rig.work(12)
    rig.run("Write", {"path": "w.py", "content": FIRST}, "Wrote 62 bytes to w.py")
    rig.run("Write", {"path": "w.py", "content": SECOND, "mode": "append"}, "Appended 63 bytes to w.py")
    text = rig.text_after_folds()
    assert SECOND in text
    assert FIRST in text


def test_a_patch_that_moves_a_file_shows_its_code_under_the_new_name(rig_for):
    rig = rig_for("responses")
    added = "".join(f"+{line}\n" for line in FIRST.splitlines())
    patch = f"*** Begin Patch\n*** Update File: m.py\n*** Move to: moved.py\n@@\n-pass\n{added}*** End Patch"
    rig.run("apply_patch", {"patchText": patch}, "Success. Updated the following files:\nM moved.py")
    text = rig.text_after_folds()
    assert FIRST.strip() in text
    assert "moved.py" in text


def test_a_file_that_a_patch_deleted_is_not_shown_as_there(rig_for):
    rig = rig_for("responses")
    added = "".join(f"+{line}\n" for line in FIRST.splitlines())
    for body, mark in ((f"*** Add File: scratch.py\n{added}", "A"), ("*** Delete File: scratch.py\n", "D")):
        patch = {"patchText": f"*** Begin Patch\n{body}*** End Patch"}
        rig.run("apply_patch", patch, f"Success. Updated the following files:\n{mark} scratch.py")
    assert "first_half" not in rig.text_after_folds()


def test_the_index_does_not_point_at_qwens_note_that_a_file_is_unchanged(rig_for):
    rig = rig_for("chat")
    rig.run("read_file", {"file_path": "a.py"}, FIRST + bulk("a.py", 120))
    assert "- a.py (read m00003): first_half" in rig.text_after_folds()
    note = "[File a.py unchanged since last read in this session — the full content was provided earlier.]"
    rig.run("read_file", {"file_path": "a.py"}, note)
    assert "- a.py (read m00003): first_half" in rig.text_after_folds(2)


def test_an_edit_answered_with_a_diff_is_shown_as_made(rig_for):
    rig, new = rig_for("chat"), "def total(rows): return 0 if not rows else sum(row.gross for row in rows)"
    rig.run("write_file", {"path": "/p/sum.py", "content": CODE}, "Successfully wrote to /p/sum.py")
    diff = f"```diff\n--- /p/sum.py\n+++ /p/sum.py\n@@ -1 +1 @@\n-{CODE}\n+{new}\n```"
    rig.run("edit_file", {"path": "/p/sum.py", "edits": [{"oldText": CODE, "newText": new}]}, diff)
    rig.lines = 200
    text = rig.text_after_folds()
    assert (new in text, CODE in text) == (True, False)
