"""Calls a function in a process that has no network but loopback, and that leaves no child running."""

import pickle
import subprocess
import sys
from pathlib import Path

import pytest

UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
# The shell stays as the first process, where it reaps orphans as init would.
WITH_LOOPBACK = ["sh", "-c", 'ip link set lo up && "$@"; exit', "sh"]


def offline(function, *arguments):
    command = [*UNSHARE, *WITH_LOOPBACK, sys.executable, "-m", __name__]
    job, checkout = pickle.dumps((function, arguments)), Path(__file__).resolve().parents[2]
    done = subprocess.run(command, input=job, cwd=checkout, capture_output=True, check=False)
    if done.returncode:
        pytest.fail(f"The run under `{' '.join(UNSHARE)}` failed:\n{done.stderr.decode()}", pytrace=False)
    return pickle.loads(done.stdout)


if __name__ == "__main__":
    function, arguments = pickle.load(sys.stdin.buffer)
    pickle.dump(function(*arguments), sys.stdout.buffer)
