"""What is read from each client's settings, and what each is started with."""

import json
from pathlib import Path

import pytest

from bili_launcher.clients import client_for, extensions
from bili_launcher.clients.client import Launch
from bili_launcher.clients.discovery import discover
from bili_launcher.process import CannotRun, command_line
from tests.launcher.conftest import launch, started_with, write

URL = "https://llm.example/v1"


@pytest.mark.parametrize(
    ("client", "file", "text"),
    [
        (
            "opencode",
            "~/.config/opencode/opencode.jsonc",
            '\ufeff{// mine\n"x":{"options":{"baseURL":"@",}}}',
        ),
        ("opencode", "../opencode.json", '{"provider": {"x": {"options": {"baseURL":\n "{env:MY_GATEWAY}"}}}}'),
        ("kimi", "~/.kimi-code/config.toml", "[providers.x]\r\nbase_url = '@'\r\n# base_url = 'https://old.example'"),
        ("kimi", "~/.kimi-code/config.toml", '[providers.x.env]\nKIMI_BASE_URL = "@"'),
        ("claude", "~/.claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "@"}}'),
        ("codex", "~/.codex/config.toml", 'openai_base_url = "@"\n[mcp_servers.x]\nurl = "https://tools.example"'),
        ("pi", "~/.pi/agent/models.json", '{"providers": {"x": {"api": "openai-completions", "baseUrl": "@"}}}'),
        ("gemini", ".env", "export GOOGLE_GEMINI_BASE_URL=@ # ours\nAPP_BASE_URL=https://shop.example"),
        ("qwen", "~/.qwen/settings.json", '{"modelProviders": {"openai": [{"baseUrl": "@"}]}}'),
        ("omp", "~/.omp/agent/models.yml", "providers:\n  x:\n    baseUrl: @\n    api: openai-completions\n"),
        ("omp", "~/.omp/profiles/work/agent/models.yaml", "providers: {x: {baseUrl: '@'}}"),
        ("hermes", "~/.hermes/config.yaml", 'model:\r\n  provider: custom\r\n  base_url: "@"  # ours\r\n'),
        ("hermes", "~/.hermes/.env", "OPENAI_BASE_URL=@\n"),
        ("dsh", "~/.dsh/profiles/web/cordis.patch.yml", "- id: llm-deepseek\n  config:\n    baseURL: @\n"),
        ("crush", "crush.json", '{"providers": {"x": {"base_url": "$MY_GATEWAY"}}}'),
        ("aider", "~/.aider.conf.yml", "openai-api-base: @\n"),
    ],
)
def test_base_urls_are_found_in_each_clients_files(monkeypatch, client, file, text):
    monkeypatch.setenv("MY_GATEWAY", URL)
    write(Path(file).expanduser(), text.replace("@", URL))
    assert discover(client_for(client)).endpoints == [URL]


@pytest.mark.parametrize(
    "arguments",
    [["--openai-api-base", URL], [f"--base-url={URL}"], ["-c", f'model_providers.x.base_url="{URL}"']],
)
def test_base_urls_are_found_in_options_but_not_in_prompts(arguments):
    prompt = ["-p", "set base_url=https://shop.example"]
    assert discover(client_for("agent"), [*arguments, *prompt]).hosts == ["llm.example"]


def test_broken_urls_and_top_level_domains_are_left_out(project):
    write(project / "crush.json", "base_url: https://[\nbase_url: https://com\nbase_url: https://a..b\napi: http://x:y")
    assert discover(client_for("crush")).hosts == []


def test_a_vertex_region_becomes_a_host(monkeypatch):
    monkeypatch.setenv("CLOUD_ML_REGION", "asia-east1")
    assert discover(client_for("claude")).hosts == ["asia-east1-aiplatform.googleapis.com"]


def test_only_the_providers_in_use_are_taken_from_opencodes_catalogue(home, monkeypatch):
    catalogue = {name: {"api": f"https://{name}.example", "env": [f"{name.upper()}_KEY"]} for name in ("a", "b", "c")}
    write(home / ".cache/opencode/models.json", json.dumps(catalogue))
    write(home / ".local/share/opencode/auth.json", '{"a": {}}')
    monkeypatch.setenv("B_KEY", "k")
    assert discover(client_for("opencode")).hosts == ["a.example", "b.example"]


def test_codex_is_kept_from_its_daemon_if_it_has_one(stand_in, home):
    stand_in("codex")
    assert started_with(launch("codex", "resume"))[0] == ["resume"]
    stand_in("codex", "--no-daemon")
    settings = write(home / ".codex/.env", "HTTPS_PROXY=http://proxy.example")
    result = launch("codex", "resume")
    assert started_with(result)[0] == ["--no-daemon", "resume"]
    assert f"HTTPS_PROXY in {settings} may take codex past bili" in result.stderr


def test_a_proxy_in_claudes_own_settings_is_taken_over_but_not_a_projects(stand_in, home, project):
    stand_in("claude")
    write(home / ".claude/settings.json", '{"env": {"HTTPS_PROXY": "http://users.example:1"}}')
    write(project / ".claude/settings.json", '{"env": {"https_proxy": "http://projects.example:1"}}')
    result = launch("claude")
    [flag], env = started_with(result)
    assert json.loads(flag.removeprefix("--settings=")) == {"env": {"HTTPS_PROXY": env["BILLION_CONTEXT_PROXY"]}}
    assert "going out through http://users.example:1\n" in result.stderr
    assert f"https_proxy in {project}" in result.stderr


def test_kimi_code_is_given_a_prefixed_url_for_a_local_server(stand_in, home, monkeypatch):
    stand_in("kimi")
    monkeypatch.setenv("KIMI_MODEL_BASE_URL", "http://localhost:1/v1")
    write(home / ".kimi-code/config.toml", 'base_url = "http://127.0.0.1:2/v1"')
    result = launch("kimi")
    _, env = started_with(result)
    assert env["KIMI_MODEL_BASE_URL"] == f"{env['HTTP_PROXY']}/bili/http://localhost:1/v1"
    assert f"set its base_url to {env['HTTP_PROXY']}/bili/http://127.0.0.1:2/v1" in result.stderr
    assert "KIMI_MODEL_MAX_COMPLETION_TOKENS" not in env


def test_the_older_kimi_cli_is_kept_from_starving_its_replies(stand_in):
    stand_in("kimi", "kimi_cli")
    assert started_with(launch("kimi"))[1]["KIMI_MODEL_MAX_COMPLETION_TOKENS"] == "0"


def test_qwens_existing_defaults_are_kept(stand_in, tmp_path, monkeypatch):
    stand_in("qwen")
    theirs = write(tmp_path / "defaults.json", '{"context": {"fileName": "A.md"}, /* note */}')
    monkeypatch.setenv("QWEN_CODE_SYSTEM_DEFAULTS_PATH", str(theirs))
    ours = Path(started_with(launch("qwen"))[1]["QWEN_CODE_SYSTEM_DEFAULTS_PATH"])
    assert json.loads(ours.read_text())["context"] == {
        "fileName": "A.md",
        "clearContextOnIdle": {"toolResultsTotalCharsThreshold": -1},
    }
    assert "note" in theirs.read_text()


def test_opencodes_inline_settings_are_kept(stand_in, monkeypatch):
    stand_in("opencode")
    monkeypatch.setenv("OPENCODE_CONFIG_CONTENT", '{"model": "a/b", "command": {"acp": "mine"},}')
    settings = json.loads(started_with(launch("opencode"))[1]["OPENCODE_CONFIG_CONTENT"])
    assert (settings["model"], settings["command"]["acp"]) == ("a/b", "mine")
    assert "bili_launcher cache" in settings["command"]["acp-cache"]["template"]


def test_pis_subcommands_stay_first(stand_in):
    stand_in("pi")
    assert started_with(launch("pi", "install", "x"))[0] == ["install", "x"]
    assert started_with(launch("pi", "-c"))[0][::2] == ["--extension", "-c"]


def test_omp_is_given_its_own_proxy_variable_and_the_users_is_obeyed(stand_in, monkeypatch):
    stand_in("omp")
    monkeypatch.setenv("PI_PROXY", "http://users.example:1")
    monkeypatch.setenv("PI_PROXY_OPENAI", "http://users.example:2")
    result = launch("omp", "models")
    arguments, env = started_with(result)
    assert (arguments, env["PI_PROXY"]) == (["models"], env["BILLION_CONTEXT_PROXY"])
    assert "going out through http://users.example:1\n" in result.stderr
    assert "PI_PROXY_OPENAI takes that provider's calls past bili" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "place"),
    [(["web"], 1), (["--profile", "web"], 0), (["plugin", "add", "x"], None), (["--help"], None), ([], None)],
)
def test_dsh_gets_its_plugin_only_when_it_boots_a_profile(arguments, place):
    started = Launch("dsh", list(arguments), {}, "", [], [])
    extensions.dsh(started)
    assert (started.arguments.index("--patch") if started.arguments != arguments else None) == place


@pytest.mark.parametrize(
    ("step", "variable"), [(extensions.hermes, "HERMES_MANAGED_DIR"), (extensions.opencode, "OPENCODE_TUI_CONFIG")]
)
def test_a_variable_that_the_user_has_set_is_not_taken_for_our_extensions(step, variable):
    started = Launch("client", [], {variable: "theirs"}, "", [], [])
    step(started)
    assert started.env[variable] == "theirs"


def test_the_users_no_proxy_is_kept_except_where_it_hides_a_model(stand_in, monkeypatch):
    stand_in("agent")
    monkeypatch.setenv("NO_PROXY", "intranet.example, .anthropic.com")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://localhost:8787/bili/https://api.openai.com/v1")
    _, env = started_with(launch("agent"))
    assert env["no_proxy"] == env["NO_PROXY"]
    assert env["NO_PROXY"].startswith("intranet.example,localhost:8787,127.0.0.1:")


def test_windows_batch_files_are_stepped_over_or_refused(tmp_path):
    shim = write(tmp_path / "pi.cmd", '"%_prog%"  "%dp0%\\node_modules\\pi\\cli.js" %*')
    assert command_line(str(shim), ["100%"]) == ["node", str(tmp_path / "node_modules/pi/cli.js"), "100%"]
    with pytest.raises(CannotRun, match="would alter"):
        command_line(str(write(tmp_path / "other.bat", "other.exe %*")), ["100%"])
