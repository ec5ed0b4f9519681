"""A day in each client's interactive UI: past a fold, Esc, a paste, the exit, a resume without bili, and back."""

import re
from types import SimpleNamespace

import pytest

from tests.clients.desk import BY_NAME
from tests.clients.install import install
from tests.clients.offline import offline
from tests.clients.scenario import DETAIL, DETAIL_NAME, write_logs
from tests.clients.terminal import Terminal
from tests.clients.test_clients import OUR_MARKUP, summaries_in
from tests.mock import Call, Reply

LAUNCH = "bili-launch --budget 60k"
LOGS = 20
PASTE = "".join(f"trace {number}: the worker was flushed\n" for number in range(200))


def play(name, path, folder):
    day = SimpleNamespace()
    with Terminal(name, path, folder) as terminal:
        screen, shell = terminal.screen, terminal.client.shell
        write_logs(terminal.project)
        terminal.start(f"{LAUNCH} {name}")

        reading = [Reply(thinking="The next log.", calls=[shell(f"cat {log:02}.log")]) for log in range(LOGS)]
        recall = Reply(thinking="One detail is missing.", calls=[Call("search_context", {"query": DETAIL_NAME})])
        day.task = terminal.say("Read the logs.", *reading, recall, Reply("The logs are read.", "That is all."))

        slow = terminal.expect("Think for long.", Reply("Too late.", delay=600))
        screen.enter("Think for long.")
        terminal.wait_until(lambda: slow)
        screen.wait_for("(?i)interrupt")
        screen.press("Escape")
        if name == "opencode":
            screen.wait_for("again to interrupt")
            screen.press("Escape")
        terminal.wait_until(lambda: slow[0].hung_up)
        screen.press("C-u")  # Some clients put the interrupted message back to be edited.

        terminal.paste(PASTE)
        day.pasted = terminal.say("Explain this trace.", Reply("The trace is harmless.", "Short."))
        day.screen = screen.text
        day.exit = terminal.leave()
        day.resume = re.search(r"to resume with bili: (.+)", day.exit)[1].strip()

        terminal.start(day.resume.removeprefix(LAUNCH))
        day.bare = terminal.say("Say whether you are alone.", Reply("Here without it.", "Yes."))
        terminal.leave()

        if name == "codex":  # Its daemon would hold the conversation for another minute.
            terminal.run("codex app-server daemon stop")
            terminal.back_at_the_shell()
        terminal.start(day.resume)
        day.back = terminal.say("Say whether you are back.", Reply("Back with it.", "Yes."))
        terminal.leave()
        day.rejections = terminal.provider.rejections
    return day


@pytest.fixture(scope="module", params=["opencode", "claude", "codex"])
def day(request, tmp_path_factory):
    name = request.param
    return offline(play, name, install(BY_NAME[name]), tmp_path_factory.mktemp(name))


def test_the_task_goes_past_a_fold_and_recalls_with_nothing_of_ours_on_the_screen(day):
    *_, before_recall, after_recall = day.task
    assert summaries_in(before_recall)
    assert (DETAIL in before_recall.text, DETAIL in after_recall.text) == (False, True)
    assert OUR_MARKUP.findall(day.screen) == []


def test_after_esc_a_paste_arrives_whole_in_the_folded_conversation(day):
    [pasted] = day.pasted
    assert PASTE.strip() in pasted.text
    assert summaries_in(pasted) >= summaries_in(day.task[-1])
    assert "Too late." not in pasted.text


def test_the_exit_gives_the_clients_own_session_to_resume_with_bili(day):
    session = day.resume.split()[-1]
    assert day.resume.startswith(LAUNCH)
    assert session in day.exit.partition("to resume with bili")[0]
    assert "goes on serving" not in day.exit


def test_a_bare_resume_has_the_whole_history(day):
    [bare] = day.bare
    assert "search_context" not in bare.tools
    assert DETAIL in bare.text
    assert not summaries_in(bare)


def test_back_with_bili_the_folds_are_reused_and_the_bare_turn_is_there(day):
    [back], [bare] = day.back, day.bare
    assert summaries_in(back) & summaries_in(day.pasted[0])
    assert "Here without it." in back.text
    assert back.tokens < 0.7 * bare.tokens


def test_no_request_through_bili_is_refused(day):
    through_bili = [each for each in day.rejections if b"search_context" in each.raw]
    assert through_bili == []
    # Thinking that was signed over a folded history is refused without it, and the client then drops it by itself.
    assert all("signature" in each.message for each in day.rejections)
