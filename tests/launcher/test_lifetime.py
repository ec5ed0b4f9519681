"""How long a lane lives: for its client's processes and summaries, through crashes, and not for ever."""

import json
import os
import re
import signal
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from bili_addon import paths
from bili_addon.lane import Lane
from bili_addon.transport.spec import ProxySpec
from bili_launcher import lanes, supervisor
from tests.launcher.conftest import bili, launch, python, run, write
from tests.launcher.test_launch import ASKS_HEALTH, is_gone, proxy_pid, running
from tests.mock import Call, Provider, Reply, Script, summarise
from tests.proxy import BILI, Proxy, wait_for
from tests.transport.servers import Origin, serving

CHECKOUT = Path(__file__).resolve().parents[2]
# For each folder that is written to the pipe, starts a process there which makes one model call.
WORKER = """
import os, sys
from tests.mock.agents import AGENTS
for folder in open(sys.argv[1]):
    if not os.fork():
        os.chdir(folder.strip())
        AGENTS["chat"](sys.argv[2], tools=str, proxy=os.environ["HTTP_PROXY"]).say(folder)
        os._exit(0)
    os.wait()
"""
# Starts its arguments as a client does its background service.
DETACHES = """
import subprocess, sys
quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
subprocess.Popen(sys.argv[1:], start_new_session=True, cwd="/", **quiet)
"""


@pytest.fixture(autouse=True)
def agents_can_be_imported(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(CHECKOUT))


@contextmanager
def left_running(tmp_path, provider):
    """Launch a client that leaves a worker. Gives the launch, and a function that has the worker call from a folder."""
    os.mkfifo(pipe := tmp_path / "jobs")
    launched = launch("--lane", "agent", *python(DETACHES), *python(WORKER), pipe, provider.url)
    with pipe.open("w", buffering=1) as jobs:

        def call_from(folder):
            before = len(provider.prompts)
            jobs.write(f"{folder}\n")
            return wait_for(lambda: provider.prompts[before:], 90)[0].text

        yield launched, call_from


def test_a_lane_serves_what_its_client_left_running_each_as_its_own_project(tmp_path, project):
    (other := tmp_path / "other").mkdir()
    for folder in (project, other):
        (folder / ".git").mkdir()
        assert bili("pin", f"The rule of {folder.name}.", cwd=folder).returncode == 0

    with Provider() as provider, left_running(tmp_path, provider) as (launched, call_from):
        assert re.search(r"goes on serving what \S+ left running in the background \(python", launched.stderr)
        assert "nothing was folded" not in launched.stderr
        [instance] = lanes.instances()
        assert re.findall(r"The rule of [\w ]+", call_from(project)) == ["The rule of a project"]

        wait_for(instance.proxy).kill()
        assert re.findall(r"The rule of [\w ]+", call_from(other)) == ["The rule of other"]

        # Another launch neither takes the port nor makes the lane forget it.
        assert str(instance.port) not in launch("--lane", "agent", "printenv", "HTTPS_PROXY", cwd=other).stdout
        assert lanes.remembered_ports() == {"agent": instance.port}
        proxy = instance.proxy().pid

    assert wait_for(lambda: is_gone(instance.pid) and is_gone(proxy))
    assert lanes.instances() == []


def test_a_process_that_kept_only_the_proxy_setting_is_served_too():
    script = 'env -i PATH="$PATH" https_proxy="$https_proxy" sleep 300 </dev/null >/dev/null 2>&1 & echo $!; sleep 0.5'
    launched = launch("sh", "-c", script)
    [instance] = lanes.instances()
    os.kill(int(launched.stdout), signal.SIGTERM)
    assert "left running in the background (sleep)" in launched.stderr
    assert wait_for(lambda: is_gone(instance.pid))


def test_the_port_is_free_the_moment_that_the_launcher_has_exited():
    with lanes.listen(lanes.LOOPBACK, 0) as probe:
        port = probe.getsockname()[1]
    assert "goes on serving" not in launch("--port", port, "true").stderr
    lanes.listen(lanes.LOOPBACK, port).close()


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can act as another account")
def test_a_command_of_the_clients_that_changes_its_account_is_served():
    as_nobody = "import subprocess, sys; subprocess.run(sys.argv[1:], user=65534, group=65534, cwd='/')"
    with serving(Origin) as origin:
        curl = ["curl", "-s", f"http://127.0.0.1:{origin.port}/package"]
        assert launch(*python(as_nobody), *curl).stdout == '{"ok":true}'
        with running(*python(ASKS_HEALTH)) as launcher:
            proxy_pid(launcher)
            [instance] = lanes.instances()
            outsider = run(*python(as_nobody), "env", f"BILI_RUN={instance.run}", *curl, "-x", instance.url)
        assert "serves only the account that started it" in outsider.stdout
        assert len(origin.seen) == 1


def test_a_summary_is_finished_after_the_exit(project):
    asked, may_answer = threading.Event(), threading.Event()

    def slow_summary(prompt):
        asked.set()
        may_answer.wait(120)
        return summarise(prompt)

    def step(number, _prompt):
        time.sleep(0.05)
        return Reply("Enough.") if asked.is_set() else Reply(calls=[Call("bash", {"command": f"cat {number}.log"})])

    agent = (
        "import os, sys; from tests.mock.agents import AGENTS\n"
        "read = lambda call: ' '.join(f'{call.text} line {n}' for n in range(100))\n"
        "AGENTS['chat'](sys.argv[1], tools=read, proxy=os.environ['HTTP_PROXY'], session='s').say('Read the logs.')"
    )
    with Provider(Script(step, summary=slow_summary)) as provider:
        launched = launch("--budget", "30k", *python(agent), provider.url)
        assert launched.returncode == 0, launched.stderr
        assert lanes.instances() == []
        [proxy] = [each for each in psutil.process_iter() if is_proxy_in(each, project)]
        may_answer.set()
        assert wait_for(lambda: is_gone(proxy.pid))
        [summary] = [prompt for prompt in provider.prompts if prompt.ranges]
        assert not summary.hung_up


def is_proxy_in(process, folder):
    return lanes.runs(process, supervisor.PROXY_MODULE) and Path(f"/proc/{process.pid}/cwd").resolve() == folder


def test_a_proxy_that_is_killed_at_each_start_is_tried_a_few_times_with_growing_waits(tmp_path, monkeypatch):
    starts = tmp_path / "starts"
    killer = f"""
import os, sys, time
if sys.orig_argv[-1] == "bili_addon":
    print(time.monotonic(), file=open({str(starts)!r}, "a"), flush=True)
    os.kill(os.getpid(), 9)
"""
    monkeypatch.setenv("PYTHONPATH", str(write(tmp_path / "killer/sitecustomize.py", killer).parent))
    result = launch(*python(ASKS_HEALTH), input="\n")
    moments = [float(line) for line in starts.read_text().split()]
    assert len(moments) == supervisor.MOST_FAILED_STARTS
    assert moments[-1] - moments[-2] >= 16 * supervisor.FIRST_WAIT_SECONDS
    assert result.returncode == 1
    assert "the proxy cannot start: it was ended by signal 9" in result.stderr


def test_a_native_crash_of_a_lanes_proxy_leaves_its_stack_and_its_signal_in_the_log():
    with running(*python(ASKS_HEALTH)) as launcher:
        os.kill(crashed := proxy_pid(launcher), signal.SIGABRT)
        wait_for(lambda: is_gone(crashed))
        proxy_pid(launcher)
    logged = paths.log_file().read_text()
    assert re.search(r"Fatal Python error: Aborted.*proxy/process\.py\", line \d+ in serve", logged, re.DOTALL)
    assert "is starting again: it was ended by signal 6" in logged


def test_the_daemons_crash_goes_to_the_log_that_is_current():
    with Proxy() as proxy:
        proxy.log.rename(f"{proxy.log}.old")
        with lanes.listen(lanes.LOOPBACK, 0) as closed:
            nowhere = f"{proxy.url}/bili/http://127.0.0.1:{closed.getsockname()[1]}/"
        run("curl", "-s", nowhere)  # The failure is logged, in a new file.
        proxy.process.send_signal(signal.SIGSEGV)
        proxy.process.wait()
        assert "Fatal Python error: Segmentation fault" in proxy.log.read_text()


def test_on_windows_the_socket_is_shared_with_the_interpreter_and_not_its_redirector():
    class Listening:
        share = staticmethod(lambda pid: pid)

    child = """
import os, socket, sys
from bili_addon.transport.spec import ProxySpec
sys.platform, socket.fromshare = "win32", lambda handle: handle
print(ProxySpec.receive()[1] == os.getpid() != os.getppid())
"""
    redirected = ["sh", "-c", '"$@"; exit', "sh", *python(child)]
    with subprocess.Popen(redirected, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as redirector:
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("sys.platform", "win32")
            ProxySpec(Lane("agent"), None, {}, frozenset()).send(redirector, Listening())
        assert redirector.stdout.read() == b"True\n"


@pytest.mark.parametrize("flags", [[], ["--debug"], ["--debug", "--host", "127.0.0.1", "--budget", "60k"]])
def test_bili_with_no_client_starts_the_proxy(flags, monkeypatch):
    with lanes.listen(lanes.LOOPBACK, 0) as probe:
        monkeypatch.setenv("ACP_PORT", str(port := probe.getsockname()[1]))
    with subprocess.Popen([BILI, *flags], stderr=subprocess.DEVNULL) as daemon:
        try:
            [instance] = wait_for(lanes.instances)
            assert (instance.lane, instance.port) == ("daemon", port)
            assert json.loads(run("curl", "-s", f"{instance.url}/__bili/health").stdout)["pid"] == daemon.pid
        finally:
            daemon.terminate()
