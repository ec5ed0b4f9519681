"""Claude Code's background sessions outlive the launcher, and are served until the last has ended."""

import json
import subprocess
from types import SimpleNamespace

import pytest

from tests.clients.desk import BY_NAME
from tests.clients.install import install
from tests.clients.offline import offline
from tests.clients.terminal import Terminal
from tests.mock import Reply

STILL_SERVING = "the lane goes on serving what claude left running"


def play(path, folder):
    seen = SimpleNamespace()
    with Terminal("claude", path, folder) as terminal:
        screen, project, other = terminal.screen, terminal.project, terminal.other

        def run(*command, cwd=project):
            """Through pipes, which a lane that goes on must not hold open."""
            streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            return subprocess.run(command, cwd=cwd, env=terminal.env, text=True, timeout=120, **streams).stdout

        def alive():
            return [lane for lane in json.loads(run("bili", "lanes", "--json")) if lane["alive"]]

        def job(words):
            """A task that cannot make its second call until the test lets it."""
            gate = terminal.client.shell(f"until [ -e '{folder}/{words}' ]; do sleep 0.2; done")
            return terminal.expect(words, Reply(calls=[gate]), Reply("Finished."))

        def finish(words, prompts):
            (folder / words).touch()
            terminal.wait_until(lambda: len(prompts) == 2)
            return prompts

        def stop_the_service():
            run("claude", "daemon", "stop", "--any")
            terminal.wait_until(lambda: not alive())

        for each in (project, other):
            run("bili", "pin", f"The rule of {each.name}.", cwd=each)

        first = job("First job")
        seen.flag_exit = run("bili-launch", "claude", "--bg", "First job")
        seen.flag = finish("First job", first)

        second = job("Second job")
        run("claude", "--bg", "Second job", cwd=other)
        seen.bare_elsewhere = finish("Second job", second)
        stop_the_service()

        terminal.start("bili-launch claude")
        third = job("Third job")
        screen.enter("Third job")
        terminal.wait_until(lambda: third)
        screen.wait_for("until ")
        screen.press("Left")
        screen.wait_for("Working|Needs input")
        screen.press("C-c")
        screen.wait_for("(?i)again")
        screen.press("C-c")
        seen.arrow_exit = terminal.back_at_the_shell()
        seen.next_launch = run("bili-launch", "claude", "--version", cwd=other)
        seen.arrow = finish("Third job", third)
        stop_the_service()

        fourth = job("Fourth job")
        run("claude", "--bg", "Fourth job")
        seen.bare_afterwards = finish("Fourth job", fourth)
        seen.beside_a_bare_service = run("bili-launch", "claude", "--bg", "Fifth job")
    return seen


@pytest.fixture(scope="module", params=["claude"])
def seen(request, tmp_path_factory):
    return offline(play, install(BY_NAME[request.param]), tmp_path_factory.mktemp("background"))


def assert_served_as(prompts, project, never):
    assert all("search_context" in prompt.tools for prompt in prompts)
    assert all(f"The rule of {project}." in prompt.text for prompt in prompts)
    assert not any(f"The rule of {never}." in prompt.text for prompt in prompts)


def test_a_session_started_with_bg_is_served_after_the_exit(seen):
    assert STILL_SERVING in seen.flag_exit
    assert_served_as(seen.flag, "project", never="other")


def test_a_bare_bg_in_another_repository_is_served_as_that_repositorys(seen):
    assert_served_as(seen.bare_elsewhere, "other", never="project")


def test_a_task_sent_to_the_background_goes_on_past_the_exit_and_another_launch(seen):
    assert STILL_SERVING in seen.arrow_exit
    assert STILL_SERVING not in seen.next_launch
    assert_served_as(seen.arrow, "project", never="other")


def test_once_the_lane_has_ended_a_bare_bg_works_without_it_and_a_launch_says_so(seen):
    assert "search_context" not in seen.bare_afterwards[-1].tools
    assert "background sessions will go past bili" in seen.beside_a_bare_service
