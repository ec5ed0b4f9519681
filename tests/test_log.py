"""The log file and the folders that hold it."""

import logging
import re
import subprocess
import sys
from pathlib import Path

import pytest

from bili_addon import log, paths
from bili_addon.config import Config

logger = logging.getLogger("bili.test")


@pytest.fixture(autouse=True)
def restore_logger(monkeypatch):
    for name in ("handlers", "propagate", "level"):
        monkeypatch.setattr(logging.getLogger("bili"), name, getattr(logging.getLogger("bili"), name))


def test_a_relative_xdg_root_is_ignored(monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", "state")
    assert paths.log_file() == Path.home() / ".local/state/billion-context/bili.log"


def test_every_folder_made_is_private(tmp_path):
    leaf = paths.private_dir(tmp_path / "a" / "b")
    assert [folder.stat().st_mode & 0o777 for folder in (leaf, leaf.parent)] == [0o700, 0o700]


def test_lines_go_to_a_private_file_and_not_the_terminal(capfd):
    log.setup(Config(), to_stderr=False)
    logger.debug("unseen")
    logger.warning("half a pair \ud83d")
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]{12}Z \[warning\] half a pair \\ud83d\n", paths.log_file().read_text())
    assert paths.log_file().stat().st_mode & 0o777 == 0o600
    assert capfd.readouterr() == ("", "")


def test_without_a_file_lines_can_still_go_to_stderr(capsys):
    log.setup(Config(log_file="off", debug=True), to_stderr=True)
    logger.debug("seen")
    assert capsys.readouterr().err.endswith("[debug] seen\n")
    assert not paths.log_file().exists()


@pytest.mark.parametrize(
    "leak",
    [
        "http://me:SECRET@proxy.example:3128",
        "https://g.example/v1/models/x:generateContent?alt=sse&key=SECRET",
        "url=URL('/v1/x?key=SECRET')",
        "{'Authorization': 'Bearer SECRET0123456789abcdef'}",
        "(b'x-api-key', b'SECRET')",
        "Incorrect API key provided: sk-proj-SECRET0123456789",
    ],
)
def test_keys_are_kept_out_of_messages_and_tracebacks(leak):
    log.setup(Config(), to_stderr=False)
    logger.error("failed: %s", leak, exc_info=ValueError(leak))
    assert "ValueError" in paths.log_file().read_text()
    assert "SECRET" not in paths.log_file().read_text()


def test_outside_text_cannot_forge_a_line_or_steer_a_terminal():
    log.setup(Config(), to_stderr=False)
    logger.info("model %s", "x\n2030 [error] \x1b[2J")
    assert paths.log_file().read_text("utf-8").endswith("model x\n    2030 [error] \ufffd[2J\n")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_silent(capfd):
    log.setup(Config(log_file="/dev/full"), to_stderr=False)
    logger.error("lost")
    assert capfd.readouterr() == ("", "")


WRITER = """
import logging, sys
from bili_addon import config, log
log.ROTATE_AT_BYTES = 100_000
log.setup(config.load(), to_stderr=False)
print(flush=True)
sys.stdin.read()
for number in range(1000):
    logging.getLogger("bili").info("writer %s line %04d", sys.argv[1], number)
"""


def test_several_processes_rotate_once_and_lose_nothing():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, name], **pipes) for name in "abc"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait() for writer in writers] == [0, 0, 0]
    old = paths.log_file().with_name("bili.log.old").read_text()
    assert len(old) >= 100_000
    assert len(set(re.findall(r"writer . line \d+\n", old + paths.log_file().read_text()))) == 3000
