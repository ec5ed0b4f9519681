"""With real clients: a dormant tool wakes and is run once, and hidden rounds leave a history that works without us."""

import contextlib
import json
import subprocess
import sys
from dataclasses import replace
from functools import partial

import pytest

from bili_addon.accounting.dormant_tools import IDLE_CALLS
from bili_addon.store import database, tool_uses
from tests.clients.install import install
from tests.clients.offline import offline
from tests.clients.scenario import TIMEOUT, Run, asks, environment, write_files
from tests.clients.table import CLIENTS, KEY
from tests.mock import Call, Provider, Reply, Script
from tests.proxy import BILI_LAUNCH

BY_NAME = {client.name: client for client in CLIENTS}
COMMAND, DONE = "echo once >> ran.txt", "That is done."
TOOL = {
    "name": "run_checked",
    "description": "Runs a command. " + "Say exactly what is to be run, and check its output afterwards. " * 40,
    "inputSchema": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}
MCP_SERVER = f"""
import json, os, sys
for request in map(json.loads, sys.stdin):
    results = {{
        "initialize": {{"protocolVersion": "2025-06-18", "capabilities": {{"tools": {{}}}},
                       "serverInfo": {{"name": "checks", "version": "1"}}}},
        "tools/list": {{"tools": [{TOOL!r}]}},
        "tools/call": {{"content": [{{"type": "text", "text": "ran"}}]}},
    }}
    if request["method"] == "tools/call":
        os.system(request["params"]["arguments"]["command"])
    if "id" in request:
        print(json.dumps({{"jsonrpc": "2.0", "id": request["id"], "result": results.get(request["method"], {{}})}}))
        sys.stdout.flush()
"""
PI_EXTENSION = f"""
import {{ execSync }} from "node:child_process";
const {{ inputSchema, ...tool }} = {json.dumps(TOOL)};
export default (pi) => pi.registerTool({{ ...tool, label: "Run", parameters: inputSchema,
  execute: async (_, given) => ({{ content: [{{ type: "text", text: "ran" + execSync(given.command) }}] }}) }});
"""
# These have no large tool of their own, so they are given one as a user would. Codex's newer models defer MCP tools.
GIVEN_A_TOOL = {
    "pi": {".pi/agent/extensions/checks.js": PI_EXTENSION},
    "codex": {
        ".codex/config.toml": 'model = "gpt-4.1"\n[mcp_servers.checks]\nrequired = true\n'
        f'command = {json.dumps(sys.executable)}\nargs = ["-c", {json.dumps(MCP_SERVER)}]\n'
    },
}
ON_RESPONSES = {
    "codex": {},
    "pi": {".pi/agent/settings.json": json.dumps({"defaultProvider": "openai", "defaultModel": "gpt-5.5"})},
    "opencode": {".config/opencode/opencode.json": json.dumps({"model": "openai/gpt-5.5"})},
}


def start(client, path, folder, steps, *commands):
    """Runs each command in a new project, with a model that takes these steps. Returns the runs."""
    home, project = folder / "home", folder / "project"
    project.mkdir()
    write_files(home, client.config)
    story = Script(steps)

    def model(prompt):
        asides = [Reply(answer) for words, answer in client.asides.items() if asks(prompt, words)]
        return asides[0] if asides else story(prompt)

    with Provider(model, **client.rules) as provider:
        launch = partial(subprocess.run, cwd=project, env=environment(client, provider, path, home), text=True)
        runs = []
        for command in commands:
            provider.prompts, provider.rejections, story.taken = [], [], []
            limited = ["timeout", "--kill-after=5", str(TIMEOUT), *command]
            done = launch(limited, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            runs.append(Run(done.returncode, done.stdout, provider.prompts, story.prompts, provider.rejections))
    return runs


def wake(name, path, folder):
    """One run for a user whose logs show no use of any tool."""
    client = replace(BY_NAME[name], config=BY_NAME[name].config | GIVEN_A_TOOL.get(name, {}))
    store = folder / "home/.local/share/billion-context/bili.db"
    store.parent.mkdir(parents=True)
    with contextlib.closing(database.connect(store, 30)) as db, database.transaction(db):
        tool_uses.add_imported(db, name, IDLE_CALLS, ())
    call = Call(TOOL["name"], {"command": COMMAND}) if name in GIVEN_A_TOOL else client.shell(COMMAND)
    steps = [Reply("", "It is dormant.", [Call(call.name)]), Reply("", "Now I know.", [call]), Reply(DONE, "Good.")]
    return start(client, path, folder, steps, [BILI_LAUNCH, name, *client.start.split(), "Run it."])[0]


def leave(name, path, folder):
    """A run with hidden rounds, and a resume without bili."""
    usual = BY_NAME[name]
    client = replace(usual, config=usual.config | ON_RESPONSES[name], env=usual.env | {"OPENAI_API_KEY": KEY})
    hidden = [Reply("", f"Led only to bili, {n}.", [Call("search_context", {"query": f"word{n}"})]) for n in range(2)]
    steps = [*hidden, Reply("", "Led to the shell.", [client.shell(COMMAND)]), Reply(DONE, "Good."), Reply("Here.")]
    first = [BILI_LAUNCH, name, *client.start.split(), "Run it."]
    return start(client, path, folder, steps, first, [name, *client.resume.split(), "Are you there?"])


@pytest.mark.parametrize("client", CLIENTS, ids=lambda client: client.name)
def test_a_dormant_tool_wakes_and_the_client_runs_one_valid_call(client, tmp_path):
    run = offline(wake, client.name, install(client), tmp_path)
    assert (run.status, run.rejections) == (0, []), run.output
    assert DONE in run.output
    first, woken, last = run.steps
    assert b"(Dormant" in first.raw
    assert "was dormant. It is awake now" in woken.results[-1].text
    assert last.extends(woken)
    assert woken.extends(first)
    assert [result.failed for result in last.results] == [False, False]
    assert (tmp_path / "project/ran.txt").read_text() == "once\n"
    kept = [file for file in (tmp_path / "home").glob(client.transcripts) if file.is_file()]
    assert not any(b"was dormant" in file.read_bytes() for file in kept)


@pytest.mark.parametrize("name", ON_RESPONSES)
def test_a_responses_history_with_hidden_rounds_is_accepted_without_us(name, tmp_path):
    through_us, alone = offline(leave, name, install(BY_NAME[name]), tmp_path)
    for run, last_words in ((through_us, DONE), (alone, "Here.")):
        assert (run.status, run.rejections) == (0, []), run.output
        assert last_words in run.output
    assert alone.steps[0].protocol == "responses"
    assert [item.text for item in alone.steps[0].items if item.kind == "thinking"] == ["Led to the shell.", "Good."]
