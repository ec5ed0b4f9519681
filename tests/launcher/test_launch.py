"""A launched command behaves as it would alone, and its proxy lives exactly as long as it does."""

import json
import os
import pty
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from bili_addon.activity import Activity
from bili_addon.lane import Lane
from bili_addon.secret import install_secret
from bili_launcher import lanes
from bili_launcher.exit_summary import print_summary
from bili_launcher.keeping import Ending
from tests.launcher.conftest import bili, launch, python, run, started_with, write
from tests.proxy import BILI_LAUNCH, wait_for
from tests.transport.servers import Origin, UsersProxy, corporate_tls, serving

POST = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1], b'{}').read().decode())"
# Prints the proxy's pid for each line that it reads.
ASKS_HEALTH = """
import json, os, sys, urllib.request as r
print("ready", flush=True)
for _ in sys.stdin:
    print(json.load(r.urlopen(os.environ["BILLION_CONTEXT_PROXY"] + "/__bili/health"))["pid"], flush=True)
"""


@contextmanager
def running(*words):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([BILI_LAUNCH, *words], text=True, bufsize=1, start_new_session=True, **pipes) as launcher:
        try:
            yield launcher
        finally:
            launcher.kill()


def proxy_pid(launcher):
    launcher.stdin.write("\n")
    while (line := launcher.stdout.readline()) == "ready\n":
        pass
    return int(line)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_arguments_arrive_unchanged_and_the_secret_does_not(stand_in):
    stand_in("agent")
    words = ["--port", "1", "--", "-h", "", "two words", "$HOME %PATH% \"'", "汉"]
    secret = install_secret()

    args, env = started_with(bili("--debug", "agent", *words))

    assert args == words
    assert env["HTTPS_PROXY"] == env["https_proxy"] == env["HTTP_PROXY"] == env["http_proxy"]
    assert secret not in json.dumps(env)


def test_input_output_descriptors_and_status_are_the_clients(tmp_path):
    with write(tmp_path / "extra", "from a descriptor").open() as extra:
        code = f"import os, sys; print(input(), os.read({extra.fileno()}, 99).decode()); sys.exit(7)"
        result = launch("--", *python(code), input="typed\n", pass_fds=[extra.fileno()])
    assert (result.stdout, result.returncode) == ("typed from a descriptor\n", 7)


def test_a_signal_reaches_the_client_and_its_death_is_ours():
    with running(*python(ASKS_HEALTH)) as launcher:
        proxy = proxy_pid(launcher)
        launcher.terminate()
        assert launcher.wait(30) == -signal.SIGTERM
        assert is_gone(proxy)


def test_ctrl_c_interrupts_the_client_once_and_not_the_proxy():
    code = "import signal; signal.signal(signal.SIGINT, lambda *_: print('interrupted', flush=True))" + ASKS_HEALTH
    keyboard, terminal = pty.openpty()
    takes_terminal = python("import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])")
    with (
        subprocess.Popen([*takes_terminal, BILI_LAUNCH, *python(code)], stdin=terminal) as launcher,
        os.fdopen(keyboard, "r+b", buffering=0) as screen,
    ):
        os.close(terminal)

        def press(keys):
            screen.write(keys)
            return next(line for line in screen if line.strip()).strip().removeprefix(b"^C")

        assert press(b"") == b"ready"
        proxy = press(b"\n")
        assert press(b"\x03") == b"interrupted"
        assert press(b"\n") == proxy
        screen.write(b"\x04")
        assert launcher.wait(30) == 0


def test_a_killed_proxy_comes_back_on_its_port_without_refusing_a_call():
    with running(*python(ASKS_HEALTH)) as launcher:
        seen = set()
        for _ in range(4):
            seen.add(pid := proxy_pid(launcher))
            os.kill(pid, signal.SIGKILL)
            wait_for(lambda pid=pid: is_gone(pid))
        assert proxy_pid(launcher) not in seen
        assert "restarted 4 times" in launcher.communicate()[1]


def test_nothing_outlives_a_killed_launcher():
    with running(*python(ASKS_HEALTH)) as launcher:
        proxy_pid(launcher)
        children = [child.pid for child in psutil.Process(launcher.pid).children(recursive=True)]
        launcher.kill()
        assert len(children) == 3
        assert wait_for(lambda: all(map(is_gone, children)))
    assert lanes.instances() == []


def test_a_proxy_that_cannot_start_is_reported_and_calls_fail(tmp_path, monkeypatch):
    write(tmp_path / "broken/mitmproxy.py", "raise ImportError('a damaged install')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "broken"))
    result = launch(*python(ASKS_HEALTH), input="\n")
    assert result.returncode == 1
    assert "bili: the proxy cannot start: ImportError: a damaged install" in result.stderr


def test_the_projects_files_are_not_imported_by_the_proxy(project):
    write(project / "aiohttp.py", "raise SystemExit(1)")
    assert "no model call was seen" in launch("true").stderr


def test_a_state_folder_that_cannot_be_written_stops_no_launch(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(write(tmp_path / "a file", "")))
    assert launch(*python(ASKS_HEALTH), input="\n").returncode == 0


def test_ten_launches_at_once_get_ten_ports():
    with ExitStack() as stack:
        launchers = [stack.enter_context(running("--lane", "busy", *python(ASKS_HEALTH))) for _ in range(10)]
        pids = {proxy_pid(launcher) for launcher in launchers}
        rows = json.loads(bili("lanes", "--json").stdout)
        assert len({row["port"] for row in rows}) == 10
        assert {row["pid"] for row in rows if row["alive"] and row["memoryBytes"]} == pids
        assert bili("lanes").stdout.count(" MB") == 10


def test_each_lane_remembers_a_port_of_its_own():
    def port_of(lane):
        with lanes.listen_for(lane) as listening:
            return listening.getsockname()[1]

    first, second = port_of("one"), port_of("../two")
    assert lanes.FIRST_PORT <= first != second
    assert lanes.remembered_ports() == {"one": first, "../two": second}
    with lanes.listen("127.0.0.1", 0) as taken:
        port = taken.getsockname()[1]
        write(lanes.paths.state_dir() / "lanes/one.port", str(port))
        assert port_of("one") == lanes.remembered_ports()["one"] > port


def test_a_model_host_from_the_environment_is_decrypted_and_others_are_named(tmp_path, monkeypatch):
    tls, root = corporate_tls(tmp_path, ["llm.example"])
    with serving(Origin, tls) as origin, serving(UsersProxy, leads_to=origin.port) as users:
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{users.port}")
        monkeypatch.setenv("SSL_CERT_FILE", str(root))
        call = [*python(POST), "https://llm.example/v1/chat/completions"]
        unknown = launch(*call)
        monkeypatch.setenv("OPENAI_BASE_URL", "https://llm.example/v1")
        known = launch(*call)

    assert unknown.stdout == known.stdout == '{"ok":true}\n'
    assert "no model call was seen" in unknown.stderr
    assert "tunnelled unread: llm.example" in unknown.stderr
    assert f"going out through http://127.0.0.1:{users.port}" in known.stderr
    assert "no model call" not in known.stderr


def test_the_summary_says_what_passed_through_and_why(capsys):
    activity = Activity()
    activity.model_calls = 3
    for _ in range(2):
        activity.passed("the body is [bold]signed\x1b[2J")
    print_summary(Lane("pi", "pi"), activity.snapshot(), Ending(), ["pi"])
    assert "2 calls passed through unfolded: the body is [bold]signed\\x1b[2J\n" in capsys.readouterr().err


def test_no_proxy_does_not_hide_a_local_model_server(monkeypatch):
    with serving(Origin) as origin:
        url = f"http://127.0.0.1:{origin.port}/v1"
        monkeypatch.setenv("NO_PROXY", "localhost,127.0.0.1")
        assert "NO_PROXY names loopback" in launch(*python(POST), f"{url}/messages").stderr
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert "no model call" not in launch(*python(POST), f"{url}/messages").stderr
        assert len(origin.seen) == 2


def test_a_nested_launch_goes_round_the_outer_proxy(tmp_path, monkeypatch):
    with serving(UsersProxy) as users:
        monkeypatch.setenv("HTTP_PROXY", f"http://127.0.0.1:{users.port}")
        result = launch(BILI_LAUNCH, *python(POST), "http://llm.example/v1/messages")
        assert len(users.seen) == 1
    assert result.stderr.count("no model call was seen") == 1
    assert "no model call was seen from bili-launch" in result.stderr


@pytest.mark.parametrize(
    ("words", "status", "cause"),
    [
        (["no-such-agent"], 127, "no-such-agent is not on PATH"),
        (["lnaes"], 127, "did you mean `bili lanes`?"),
        (["--debug", "start"], 127, "did you mean `bili start`?"),
        ([os.devnull], 126, "not an executable file"),
        (["--bugdet", "60k", "true"], 2, "--budget"),
        (["--budget", "lots", "true"], 2, "--budget must be"),
        (["--mitm-domain", "a..b", "true"], 2, "--mitm-domain must be"),
        (["--config", "missing.json", "true"], 2, "missing.json"),
        (["-F", "socks5://proxy.example", "true"], 2, "SOCKS"),
        (["--pack", "strcit", "true"], 2, "default, lean, strict"),
        (["--lane", "one"], 2, "name a client"),
        (["--max-spend", "lots", "true"], 2, "--max-spend: 'lots' is not an amount"),
        (["--from", "last", "true"], 1, "no conversation is stored for"),
        (["--from", "feed", "true"], 1, "no conversation's id begins with 'feed'"),
        (["start", "--port", "high"], 2, "--port"),
    ],
)
def test_bad_input_gets_one_clear_line(words, status, cause):
    result = bili(*words)
    [line] = result.stderr.splitlines()
    assert (result.returncode, cause in line) == (status, True), line


def test_help_and_launching_stay_clear_of_the_heavy_imports():
    def imported(*words):
        lines = run(sys.executable, "-X", "importtime", "-m", "bili_launcher", *words).stderr.splitlines()
        return {line.rpartition("|")[2].strip() for line in lines}

    assert imported("--help") & {"click", "rich", "pydantic", "psutil"} == {"click"}
    assert imported("true") & {"psutil", "mitmproxy", "aiohttp"} == {"psutil"}
