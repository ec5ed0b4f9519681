"""Running the real `bili-launch` and `bili`, in an empty project."""

import json
import os
import subprocess
import sys

import pytest

from tests.proxy import BILI, BILI_LAUNCH


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    folder = tmp_path / "a project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    for name in [name for name in os.environ if name.endswith(("_BASE_URL", "_API_BASE", "_HOME", "_CONFIG_DIR"))]:
        if not name.startswith("XDG_"):
            monkeypatch.delenv(name)
    return folder


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Puts a program on PATH, under a client's name, that prints what it was started with."""
    folder = tmp_path / "programs"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")

    def make(name, comment=""):
        show = "print(json.dumps({'args': sys.argv[1:], 'env': dict(os.environ)}))"
        script = f"#!{sys.executable}\nimport json, os, sys\nif '--help' in sys.argv: print({comment!r})\n{show}\n"
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)

    return make


def run(*words, **options):
    return subprocess.run([str(word) for word in words], capture_output=True, text=True, timeout=90, **options)


def bili(*words, **options):
    return run(BILI, *words, **options)


def launch(*words, **options):
    return run(BILI_LAUNCH, *words, **options)


def python(code):
    return [sys.executable, "-c", code]


def started_with(result):
    assert result.returncode == 0, result.stderr
    seen = json.loads(result.stdout)
    return seen["args"], seen["env"]


def write(file, text):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_text(text, "utf-8")
    return file
