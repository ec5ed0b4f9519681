"""A terminal in which a client's interactive UI runs. tmux emulates it, with a server of its own."""

import re
import subprocess
import time

PATIENCE = 120  # seconds


class Screen:
    def __init__(self, command, folder, env):
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(folder / "tmux")]
        start = ["new-session", "-d", "-x", "160", "-y", "70", "-c", str(folder / "project"), *map(str, command)]
        subprocess.run([*self._tmux, *start, ";", "set", "remain-on-exit", "on"], env=env, check=True)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._run("kill-server")

    @property
    def text(self):
        """What is on the screen, after what has scrolled off it."""
        return self._run("capture-pane", "-p", "-J", "-S", "-")

    def wait_for(self, pattern):
        deadline = time.monotonic() + PATIENCE
        while not re.search(pattern, text := self.text):
            assert time.monotonic() < deadline, f"no {pattern!r} on the screen:\n{text}"
            time.sleep(0.1)
        return text

    def wait_until_ready(self, pattern):
        self.wait_for(pattern)
        time.sleep(2)  # Keys that come while a UI is still drawing are lost.

    def press(self, *keys):
        self._run("send-keys", *keys)

    def enter(self, line):
        """Type a line and send it. Enter comes a little later, or clients would take it for part of a paste."""
        self.press("-l", line)
        self.wait_for(re.escape(line.strip()))
        time.sleep(1)
        self.press("Enter")

    def _run(self, *words):
        return subprocess.run([*self._tmux, *words], capture_output=True, text=True, check=False).stdout
