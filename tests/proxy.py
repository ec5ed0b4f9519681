"""A real `bili start` on a free port, with folders of its own."""

import http.client
import json
import os
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

SCRIPTS = Path(sysconfig.get_path("scripts"))
BILI = str(SCRIPTS / "bili")
BILI_LAUNCH = str(SCRIPTS / "bili-launch")


def is_users_setting(name):
    return bool(re.match(r"(?i)(bili_|billion_context_|acp_|(https?|all|no)_proxy$)", name))


def folders_in(home):
    return {
        "HOME": str(home),
        "XDG_CONFIG_HOME": str(home / ".config"),
        "XDG_DATA_HOME": str(home / ".local/share"),
        "XDG_STATE_HOME": str(home / ".local/state"),
        "XDG_CACHE_HOME": str(home / ".cache"),
    }


def wait_for(condition, seconds=30):
    """The first true value that `condition` returns."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value


class Proxy:
    """Use as `with Proxy(config={...}, flags=[...], env={...}) as proxy`.

    It has `url`, `port`, `ca` (the certificate to trust), `data` (the data folder), `log`, and `env`, under which
    other `bili` commands see the same folders. Give two of them one `home` to share a store.
    """

    def __init__(self, config=None, flags=(), env=None, home=None):
        self._scratch = tempfile.TemporaryDirectory(prefix="bili-")
        self.home = Path(home or self._scratch.name)
        self.data = self.home / ".local/share/billion-context"
        self.log = self.home / ".local/state/billion-context/bili.log"
        inherited = {name: value for name, value in os.environ.items() if not is_users_setting(name)}
        self.env = inherited | folders_in(self.home) | {name: str(value) for name, value in (env or {}).items()}
        self.port = 0
        self._flags = [str(flag) for flag in flags]
        self._output = Path(self._scratch.name) / "stderr"
        if config is not None:
            file = self.home / ".config/billion-context/billion-context.json"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(json.dumps(config))

    def __enter__(self):
        self._start()
        return self

    def __exit__(self, *_):
        self.stop()
        self._scratch.cleanup()

    @property
    def output(self):
        """What the process has printed since it was last started."""
        return self._output.read_text()

    @property
    def secret(self):
        return (self.data / "secret").read_text()

    def get(self, endpoint):
        """The JSON at `/__bili/<endpoint>`."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        try:
            headers = {"x-bili-secret": wait_for(self._secret_once_made)}
            connection.request("GET", f"/__bili/{endpoint}", headers=headers)
            return json.load(connection.getresponse())
        finally:
            connection.close()

    def stop(self):
        self.process.terminate()
        try:
            self.process.wait(15)
        finally:
            self.kill9()

    def kill9(self):
        self.process.kill()
        self.process.wait()

    def restart(self):
        """Start again on the same port and folders, after an orderly stop if it is still running."""
        self.stop()
        self._start()

    def _start(self):
        with self._output.open("w") as output:
            command = [BILI, "start", "--port", str(self.port), *self._flags]
            self.process = subprocess.Popen(command, env=self.env, stdin=subprocess.DEVNULL, stderr=output)
        try:
            announced = wait_for(self._announcement)
            self.url, self.port, self.ca = announced[1], int(announced[2]), Path(announced[3])
            self.get("health")
        except BaseException:
            self.kill9()
            print(self.output, file=sys.stderr)
            raise

    def _announcement(self):
        assert self.process.poll() is None, self.output
        return re.search(r"proxy (\S+:(\d+)) with the CA (.+)\n", self.output)

    def _secret_once_made(self):
        assert self.process.poll() is None, self.output
        return (self.data / "secret").exists() and self.secret
