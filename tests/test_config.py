"""Loading, precedence, errors and provider matching."""

import json
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from bili_addon import paths
from bili_addon.config import Amount, Config, ConfigError, load
from bili_addon.config.reference import refreshed
from bili_launcher.commands.config import command

DOCS = Path(__file__).parent.parent / "docs" / "configuration.md"
URL = "https://llm.example.com/v1/messages"


def save(content):
    file = paths.private_dir(paths.config_dir()) / "billion-context.json"
    file.write_bytes((content if isinstance(content, str) else json.dumps(content)).encode())
    return file


def configured(content, **flags):
    save(content)
    return load(flags=flags)


def sources(config):
    return {entry.key: entry.source for entry in config.entries()}


def test_no_file_gives_the_defaults_and_none_is_created():
    config = load()
    assert (config.port, config.compress.budget, config.notices, config.file) == (8787, None, [], None)
    assert not paths.config_dir().exists()


def test_flag_outranks_variable_outranks_file(monkeypatch):
    monkeypatch.setenv("ACP_PORT", "2")
    monkeypatch.setenv("ACP_HOST", "::1")
    monkeypatch.setenv("ACP_DEBUG", "")
    config = configured({"port": 1, "host": "localhost", "debug": True}, port=3, debug=None)
    assert (config.port, config.host, config.debug) == (3, "::1", True)
    assert [sources(config)[key] for key in ("port", "host", "debug", "log")] == ["flag", "ACP_HOST", "file", "default"]


def test_a_flag_can_switch_off_what_the_file_switched_on():
    assert configured({"passthrough": True}, passthrough=False).passthrough is False


def test_the_bare_port_variable_is_not_ours(monkeypatch):
    monkeypatch.setenv("PORT", "3000")
    assert load().port == 8787


def test_intercepted_hosts_add_up_and_are_tidied(monkeypatch):
    monkeypatch.setenv("BILI_MITM_DOMAINS", "b.example, *.A.example,")
    config = configured({"mitm": {"domains": ["a.example"]}}, **{"mitm.domains": ("https://c.example:8443/v1",)})
    assert config.mitm.domains == ("a.example", "b.example", "c.example")


@pytest.mark.parametrize(
    "text",
    [
        '\ufeff{\r\n"port": 9000\r\n}\r\n',
        '// mine\n{/* why */ "port": 9000,}',
        "{port: '9000', debug: null, '$schema': 'x', _comment: 'y'}",
    ],
)
def test_a_file_loads_as_people_save_it(text):
    config = configured(text)
    assert (config.port, config.notices) == (9000, [])


@pytest.mark.parametrize("text", ["", " \n", '// {"port": 1}\n'])
def test_an_empty_file_sets_nothing(text):
    assert configured(text).port == 8787


@pytest.mark.parametrize(
    ("typed", "tokens"),
    [
        (60000, 60000),
        ("60k", 60000),
        (" 60 K", 60000),
        ("60,000", 60000),
        ("1.5m", 1500000),
        ("30%", 60000),
        (0.3, 60000),
    ],
)
def test_amounts_are_tokens_or_a_share(typed, tokens):
    assert load(flags={"compress.budget": typed}).compress.budget.of(200_000) == tokens


@pytest.mark.parametrize("typed", [30, "0%", "130%", "1,5m", "60.000", "lots", True, -5000, "nan%", [60000], {"a": 1}])
def test_a_doubtful_amount_is_refused(typed):
    with pytest.raises(ConfigError, match=r'compress\.budget must be .*"60k"'):
        configured({"compress": {"budget": typed}})


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"port": 70000}, "port must be a port number, up to 65535, not 70000"),
        ({"mitm": True}, "mitm must be an object, in braces, not true"),
        ({"providers": []}, "providers must be an object, in braces, not []"),
        (
            {"providers": {"mitm://a.b": {"models": {"m-1": {"context": 128}}}}},
            'providers["mitm://a.b"].models["m-1"].context must be 1000 tokens or more',
        ),
        (
            {"compress": {"maxContextLimit": "90%", "emergencyThresholdPercent": 80}},
            "compress: emergencyThresholdPercent must not be below maxContextLimit",
        ),
        ('{\n"port": 1\n"debug": true}', "not valid JSON: line 3"),
        ('{"port": 1, "port": 2}', 'not valid JSON: Duplicate key "port"'),
        ("[]", "must hold one object"),
    ],
)
def test_an_error_names_file_key_and_form(content, message):
    file = save(content)
    with pytest.raises(ConfigError) as error:
        load()
    assert str(error.value).startswith(f"{file}: {message}")


def test_a_bad_variable_is_blamed_and_not_the_file(monkeypatch):
    monkeypatch.setenv("BILI_BUDGET", "plenty")
    with pytest.raises(ConfigError, match=r"^BILI_BUDGET: compress\.budget must be"):
        configured({"compress": {"budget": "60k"}})


def test_a_named_file_that_is_missing_is_reported(tmp_path, monkeypatch):
    with pytest.raises(ConfigError, match=r"gone\.json: No such file"):
        load(tmp_path / "gone.json")
    monkeypatch.setenv("BILI_CONFIG_FILE", str(tmp_path / "gone.json"))
    assert "does not exist" in load().notices[0]


def test_foreign_keys_are_named_once_and_slips_get_a_suggestion():
    content = {"autoUpdate": False, "prot": 1, "budget": "60k", "compress": {"ccr": {"enabled": True}, "teirs": False}}
    notices = configured(content | {"providers": {"api.example.com": {}}}).notices
    assert [notice.partition(": ")[2] for notice in notices] == [
        'providers["api.example.com"] matches nothing: a key is a mitm://, https:// or http:// URL',
        "unknown key prot; did you mean port?",
        "unknown key budget; did you mean compress.budget?",
        "unknown key compress.teirs; did you mean tiers?",
        "these keys have no effect here: autoUpdate, compress.ccr",
    ]


@pytest.mark.parametrize(
    ("url", "intercepted", "key"),
    [
        (URL, True, "mitm://LLM.example.com/v1/"),
        ("https://llm.example.com:443/v1?beta=true", True, "mitm://LLM.example.com/v1/"),
        ("https://llm.example.com/v1beta/x", True, "mitm://llm.example.com"),
        (URL, False, "https://llm.example.com"),
        ("https://llm.example.com.other.example/v1", True, None),
        ("http://localhost:8080/v1/chat/completions", True, "http://localhost:8080"),
        ("http://localhost:80801/v1/chat/completions", False, None),
    ],
)
def test_the_longest_key_of_the_right_scheme_applies(url, intercepted, key):
    keys = ["mitm://llm.example.com", "mitm://LLM.example.com/v1/", "https://llm.example.com", "http://localhost:8080"]
    found = configured({"providers": {key: {} for key in keys}}).provider_for(url, intercepted)
    assert (found and found[0]) == key


def test_only_protocol_is_inherited_from_a_shorter_key():
    shorter = {"protocol": "anthropic", "passthrough": True}
    config = configured({"providers": {"mitm://llm.example.com": shorter, "mitm://llm.example.com/v1": {}}})
    _, entry = config.provider_for(URL, True)
    assert (entry.protocol, entry.passthrough) == ("anthropic", False)


def test_a_named_entry_merges_into_the_url_that_it_binds():
    named = {"bind": "https://llm.example.com/", "protocol": "openai", "passthrough": True}
    config = configured({"providers": {"work": named, "https://llm.example.com": {"protocol": "google"}}})
    _, entry = config.provider_for(URL, False)
    assert (entry.protocol, entry.passthrough) == ("google", True)


def test_an_entry_that_matches_no_traffic_is_reported_with_the_likely_cause():
    config = configured({"providers": {"https://llm.example.com": {}, "mitm://used.example": {}}})
    config.provider_for(URL, True)
    config.provider_for("https://used.example/v1", True)
    [line] = config.unmatched_providers()
    assert line.startswith('providers["https://llm.example.com"] has matched no traffic')
    assert "write mitm://" in line


LAYERED = {
    "modelContextLimit": 100_000,
    "compress": {"budget": "50k", "tiers": False, "protectedTools": ["a"]},
    "providers": {
        "mitm://llm.example.com": {
            "compress": {"protectedTools": ["b"], "maxContextLimit": "97%"},
            "models": {
                "small": {"context": "32k", "compress": {"budget": "10k"}},
                "half": {"context": "32k", "compress": {"modelContextLimit": "50%"}},
                "tiered": {"compress": {"tiers": True}},
                "wary": {"compress": {"emergencyThresholdPercent": 0.6}},
            },
        }
    },
}


def test_compress_merges_from_global_to_provider_to_model():
    config = configured(LAYERED)
    small = config.compress_for(URL, True, "small")
    assert (small.budget, small.tiers, small.protected_tools) == (Amount(10_000), False, ("b",))
    assert config.compress_for(URL, True, "small") is small
    assert config.compress_for(URL, False, "small").budget == Amount(50_000)


def test_a_default_value_written_out_still_overrides():
    config = configured(LAYERED)
    assert [config.compress_for(URL, True, model).tiers for model in ("other", "tiered")] == [False, True]


def test_the_window_comes_from_the_most_specific_setting():
    config = configured(LAYERED)
    windows = [config.compress_for(URL, True, model).model_context_limit for model in ("small", "half", "other")]
    assert windows == [Amount(32_000), Amount(16_000), Amount(100_000)]
    assert Config().compress_for(URL, True, "any").model_context_limit is None


def test_the_emergency_threshold_never_ends_below_the_pressure_one():
    config = configured(LAYERED)
    merged = [config.compress_for(URL, True, model) for model in ("other", "wary")]
    assert [(each.max_context_limit, each.emergency_threshold_percent) for each in merged] == [(0.97, 0.97), (0.6, 0.6)]


def test_a_flag_outranks_a_models_entry():
    assert configured(LAYERED, **{"compress.budget": "20k"}).compress_for(URL, True, "small").budget == Amount(20_000)


@pytest.mark.parametrize(
    ("content", "proxy"),
    [
        ({}, None),
        ({"proxy": "a:1"}, "http://a:1"),
        ({"proxy": "a:1", "upstreamProxy": "https://b:2/"}, "https://b:2"),
        ({"proxy": "a:1", "upstreamProxyMode": "direct"}, ""),
        ({"upstreamProxyMode": "manual"}, ""),
        ({"proxy": "a:1", "providers": {"mitm://llm.example.com": {"proxy": ""}}}, ""),
    ],
)
def test_the_upstream_proxy_is_the_most_specific_one(content, proxy):
    assert configured(content).proxy_for(URL, True) == proxy


@pytest.mark.parametrize("arguments", [[], ["--json"]])
@pytest.mark.parametrize(
    "proxy",
    ["http://me:hunter2@p.example:1", "me:a b@hunter2@p.example", "socks5://me:hunter2@p", "http://me:x/hunter2@p"],
)
def test_a_proxy_password_is_never_shown(proxy, arguments):
    save({"proxy": proxy, "providers": {"https://me:hunter2@a.example": {"proxy": proxy}}})
    output = CliRunner().invoke(command, arguments).output
    assert "proxy" in output
    assert "hunter2" not in output


def test_the_command_shows_values_with_their_sources(monkeypatch):
    monkeypatch.setenv("BILI_BUDGET", "30%")
    file = save({"sessionHeader": "[bold]x", "prot": 1})
    report = json.loads(CliRunner().invoke(command, ["--json"]).stdout)
    assert report["file"] == str(file)
    assert report["values"]["compress.budget"] == {"value": "30%", "source": "BILI_BUDGET"}
    shown = CliRunner().invoke(command)
    assert re.search(r'sessionHeader +"\[bold\]x" +file', shown.stdout)
    assert "did you mean port?" in shown.stderr


def test_the_command_fails_in_one_line_on_a_missing_pack():
    save({"compress": {"promptPack": "mine"}})
    result = CliRunner().invoke(command)
    assert (result.exit_code, result.output.count("\n")) == (1, 1)
    assert "no mine.json" in result.output


def test_the_reference_is_current():
    page = DOCS.read_text("utf-8")
    assert page == refreshed(page), "run: python -m bili_addon.config.reference docs/configuration.md"


def test_the_example_in_the_docs_loads():
    config = configured(re.search(r"(?s)```jsonc(.*?)```", DOCS.read_text("utf-8"))[1])
    assert config.notices == []
    assert config.compress_for(URL, True, "house-coder").model_context_limit == Amount(128_000)
