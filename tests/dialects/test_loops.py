"""What the loop watch takes for a loop, and when it speaks."""

import pytest

from bili_addon.fold import loops
from tests.dialects.turns import TOOLS, history, image, model, ran, user


def notices(steps, tools=TOOLS):
    """By the number of steps taken."""
    found = {n: loops.find(history(user("The task."), *steps[:n], tools=tools)) for n in range(1, len(steps) + 1)}
    return {n: loop.notice for n, loop in found.items() if loop and loop.notice}


def edit(old, new):
    return ran("edit", "Saved.", path="a.py", old=old, new=new)


@pytest.mark.parametrize(
    "result",
    [
        "1 failed in 0.{n}1s",
        "FAIL\tshop/cart\t0.{n}12s",
        "✕ adds up ({n} ms)",
        "2027-01-04T10:00:0{n}Z connection refused",
        "<Cart object at 0x7f3a2b1c0{n}> is not 3",
        "Chunk ID: 3fa{n}c1\nWall time: 0.{n} seconds\nfailed",
        "cannot open /tmp/pytest-{n}/a.db",
        "失败，耗时 1.{n} 秒",
    ],
)
def test_a_failure_that_differs_only_in_figures_of_the_run_is_a_loop(result):
    steps = [ran("bash", result.format(n=n), command="make test | tail", description=f"Try {n}") for n in range(4)]
    assert list(notices(steps)) == [3]


def test_after_a_notice_that_changed_nothing_the_model_is_told_to_stop():
    told = notices([ran("bash", "failed", command="make")] * 10)
    assert {n: "Stop now" in notice for n, notice in told.items()} == {3: False, 6: True, 9: True}


def test_two_calls_that_take_turns_are_one_loop():
    told = notices([ran("bash", "failed", command="make"), ran("read", "x = 1", path="a.py")] * 7)
    assert list(told) == [5, 11]
    assert "`bash make` 3 times, taking turns with `read a.py`" in told[5]


@pytest.mark.parametrize(
    ("made", "undone"),
    [
        (edit("x = 1", "x = 2"), edit("x = 2", "x = 1")),
        (ran("write", "Saved.", path="a.py", content="2"), ran("write", "Saved.", path="a.py", content="1")),
    ],
)
def test_an_edit_that_is_undone_again_and_again_is_a_loop_whatever_comes_between(made, undone):
    steps = [step for n in range(8) for step in (undone if n % 2 else made, ran("bash", "no", command=f"check {n}"))]
    told = notices(steps)
    assert list(told) == [9]
    assert "the same change to a.py 3 times" in told[9]


def test_a_second_loop_gets_a_notice_of_its_own():
    assert list(notices([ran("bash", "no", command="make")] * 3 + [ran("bash", "no", command="ninja")] * 3)) == [3, 6]


def test_calls_written_in_text_are_watched_too():
    steps = [[model(f"Thought {n}.\n\n```bash\nmake\n```"), user(f"failed in {n}s")] for n in range(4)]
    assert list(notices(steps, tools=None)) == [3]


@pytest.mark.parametrize(
    "steps",
    [
        [ran("bash", f"{9 - n} failed in 0.1s", command="pytest") for n in range(8)],
        [ran("scroll", [image("ABCD" * n)], direction="down") for n in range(1, 8)],
        [[*ran("scroll", "Scrolled."), user("Attached media from tool result:", image("ABCD" * n))] for n in range(8)],
        [ran("bash", "", command="sleep 30"), ran("bash", "pending", command="./ci-state")] * 5,
        [ran("TaskOutput", "Still running.", task_id="1")] * 8,
        [step for n in range(8) for step in (edit(f"x = {n}", f"x = {n + 1}"), ran("bash", "no", command="pytest"))],
        [[*ran("bash", "no", command="make"), user("Again.")]] * 8,
        [ran("bash", "clean", command=command) for command in ("git diff", "ls", "git diff", "git diff")],
    ],
    ids=["fewer failures", "screenshots", "attached", "sleeping", "polling", "new edits", "asked for", "twice only"],
)
def test_progress_and_waiting_are_no_loop(steps):
    assert notices(steps) == {}
