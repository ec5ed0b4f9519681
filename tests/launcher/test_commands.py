"""`bili plugin`, `bili cert` and `bili update`."""

import json
import re
import sys
from importlib.metadata import Distribution

import pytest

from bili_launcher.commands import COMMANDS
from bili_launcher.commands.update import upgrade_commands
from tests.launcher.conftest import bili, run, started_with, write
from tests.proxy import Proxy


@pytest.mark.parametrize("name", COMMANDS)
def test_every_listed_command_has_help(name):
    assert f"Usage: bili {name}" in bili(name, "--help").stdout


@pytest.mark.parametrize("startup", [None, "", "alias l=ls", "alias l=ls\n"])
def test_removing_a_plugin_leaves_no_trace(stand_in, home, monkeypatch, startup):
    stand_in("agent")
    stand_in("other")
    monkeypatch.setenv("SHELL", "/bin/bash")
    if startup is not None:
        write(home / ".bashrc", startup)

    def files():
        return {path: path.read_bytes() for path in home.rglob("*") if path.is_file()}

    before = files()
    for words in ("install agent", "install other", "install agent", "remove agent"):
        assert bili("plugin", *words.split()).returncode == 0
    assert (home / ".bashrc").read_text().count("export PATH") == 1
    bili("plugin", "remove", "other")
    assert files() == before


def test_the_plain_command_goes_through_its_lane_while_bili_is_there(stand_in, home, monkeypatch):
    stand_in("agent")
    monkeypatch.setenv("SHELL", "/bin/bash")
    monkeypatch.setenv("XDG_DATA_HOME", str(home / "it's $here"))
    bili("plugin", "install", "agent")

    def in_a_new_shell():
        return started_with(run("bash", "-c", '. ~/.bashrc; agent --lane "two words"'))

    args, env = in_a_new_shell()
    assert (args, "BILLION_CONTEXT_PROXY" in env) == (["--lane", "two words"], True)

    shim = home / "it's $here/billion-context/bin/agent"
    shim.write_text(shim.read_text().replace(sys.executable, "/uninstalled/python"))
    args, env = in_a_new_shell()
    assert (args, "BILLION_CONTEXT_PROXY" in env) == (["--lane", "two words"], False)


def test_cert_names_the_daemons_ca():
    with Proxy() as proxy:
        assert re.search(r"CA +(.+)", bili("cert", env=proxy.env).stdout)[1] == str(proxy.ca)


def test_cert_changes_the_systems_trust_only_when_asked(tmp_path):
    root = tmp_path / "root"
    anchors = root / "usr/local/share/ca-certificates"
    anchors.mkdir(parents=True)

    assert bili("cert", "install", "--root", root).returncode == 0
    [installed] = anchors.iterdir()
    assert installed.read_text().startswith("-----BEGIN CERTIFICATE-----")
    assert "PRIVATE" not in installed.read_text()

    assert bili("cert", "remove", "--root", root).returncode == 0
    assert list(anchors.iterdir()) == []


@pytest.mark.parametrize(
    ("marker", "installer", "origin", "ending"),
    [
        ("uv-receipt.toml", "uv", None, "uv tool upgrade --reinstall-package bili-launch bili-launch"),
        ("pipx_metadata.json", "pip", None, "pipx reinstall bili-launch"),
        ("", "pip", {"url": "file:///my%20src", "dir_info": {"editable": True}}, "-m pip install --editable /my src"),
        ("", "uv", {"url": "file:///a.whl", "archive_info": {}}, f"--python {sys.executable} file:///a.whl"),
        ("", "pip", {"url": "file:///r", "vcs_info": {"vcs": "git", "requested_revision": "v1"}}, " git+file:///r@v1"),
    ],
)
def test_update_uses_the_installer_and_the_source(tmp_path, marker, installer, origin, ending):
    write(tmp_path / (marker or "pyvenv.cfg"), "")
    write(tmp_path / "info/INSTALLER", f"{installer}\n")
    write(tmp_path / "info/direct_url.json", json.dumps(origin))
    assert " ".join(upgrade_commands(Distribution.at(tmp_path / "info"), tmp_path)[-1]).endswith(ending)
