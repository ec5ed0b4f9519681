"""`bili doctor` and `bili demo`."""

import json
import socket
import subprocess
import sys

import pytest

from bili_addon import paths
from bili_addon.store import database, windows
from bili_certs.authority import authority_for
from tests.proxy import Proxy
from tests.reports.conftest import bili, data


@pytest.fixture(autouse=True)
def offline(monkeypatch, tmp_path):
    """The way out is a port of ours where nothing listens, and no real client is on PATH."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.chdir(tmp_path)
        yield


def findings(*flags, status=0):
    found = data("doctor", *flags, status=status)["findings"]
    assert all(each["remedy"] for each in found if each["verdict"] not in ("ok", "fixed"))
    return [f"{each['verdict']} {each['check']}: {each['detail']}" for each in found]


def among(lines, *beginnings):
    return all(any(line.startswith(beginning) for line in lines) for beginning in beginnings)


def test_the_demo_folds_saves_and_recalls_and_leaves_nothing_behind(home, monkeypatch, tmp_path):
    monkeypatch.setenv("ACP_PASSTHROUGH", "1")
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    text = bili("demo").stdout
    for expected in ("are scripted", "█", "saved $", "had been folded out", "It was restored from ledger-7f3a91c2"):
        assert expected in text
    assert [*home.iterdir(), *tmp_path.iterdir()] == []


def test_a_fresh_install_is_healthy_and_its_round_trip_leaves_no_trace():
    text = bili("doctor").stdout
    assert "a call was decrypted, managed and recorded" in text
    assert text.endswith("No problems found.\n")
    assert not paths.store_file().exists()


def test_damage_is_reported_then_mended_and_the_old_store_is_kept():
    authority = authority_for(["api.example"], paths.ca_dir())
    authority.key_file.write_text("garbage")
    paths.store_file().write_bytes(junk := b"not a database" * 100)
    paths.data_dir().chmod(0o755)
    assert among(findings(status=1), "problem CA", "problem store", "warning privacy", "ok round trip")
    assert paths.store_file().read_bytes() == junk
    assert among(findings("--fix"), "fixed CA", "fixed store", "fixed privacy", "note tokenizer: could not download")
    assert [file.read_bytes() for file in paths.data_dir().glob("bili.db*")] == [junk]
    assert data("sessions") == []


def test_a_store_is_never_moved_from_under_a_proxy_or_for_being_newer(home):
    with database.opened() as db:
        db.execute("PRAGMA user_version = 99")
    assert among(findings("--fix", status=1), "problem store: the store")
    paths.store_file().write_bytes(b"not a database" * 100)
    with Proxy(home=home):
        assert among(findings("--fix", status=1), "problem store", "note lane daemon: no model traffic")
    assert not list(paths.data_dir().glob("*.damaged-*"))


def test_it_finds_a_bypass_another_compressor_a_bad_config_and_a_taken_port(home, tmp_path):
    for client in ("codex", "opencode"):
        (tmp_path / client).touch(mode=0o700)
    files = {
        ".codex/.env": "HTTPS_PROXY=http://corporate.example:3128",
        ".config/opencode/opencode.json": json.dumps({"plugin": ["opencode-acp"], "baseURL": "https://llm.example/v1"}),
        ".config/billion-context/billion-context.json": '{"port": "many"}',
    }
    for name, text in files.items():
        (home / name).parent.mkdir(parents=True)
        (home / name).write_text(text)
    found = findings(status=1)
    assert among(found, "problem config", "warning codex: HTTPS_PROXY", "warning opencode")
    assert f"ok opencode: {tmp_path}/opencode; its settings name llm.example" in found
    with socket.create_server(("127.0.0.1", 0)) as taken:
        paths.config_file().write_text(json.dumps({"port": taken.getsockname()[1]}))
        assert among(findings(), "note ports: another program holds")


def test_a_proxy_with_no_launcher_is_found_and_ended():
    with subprocess.Popen([sys.executable, "-m", "bili_addon"], stdin=subprocess.PIPE) as orphan:
        assert among(findings(), f"warning proxies: proxy process {orphan.pid}")
        assert among(findings("--fix"), "fixed proxies")
        assert orphan.wait(10) < 0


def test_learned_windows_are_listed_and_can_be_forgotten():
    with database.opened() as db:
        windows.learn(db, "https://llm.example", "small", 8192)
        assert among(findings(), "note window: small has 8,192 tokens")
        bili("doctor", "--forget-windows")
        assert windows.learned(db, "https://llm.example", "small") is None


def test_a_log_that_cannot_be_written_is_reported(monkeypatch, tmp_path):
    monkeypatch.setenv("ACP_LOG_FILE", str(tmp_path))
    assert among(findings(), "warning log")
