"""How each client is installed, started, resumed and made to compact."""

import json
import platform
from collections.abc import Callable
from dataclasses import dataclass, field

from tests.mock import Call

KEY = "test-key"
PLATFORM = "linux-" + {"x86_64": "x64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())


@dataclass(frozen=True)
class Client:
    name: str
    package: str  # `NAME@VERSION` on npm, or `NAME==VERSION` on PyPI
    host: str
    env: dict[str, str]
    start: str  # its arguments before the prompt
    resume: str  # `{session}` stands for the folder of its transcript
    shell: Callable[[str], Call]  # how a model runs a command in it
    config: dict[str, str]  # files of the user's, by their path in the home folder
    transcripts: str  # a pattern for the files in which it keeps the conversation
    compact: str  # all the arguments of a run in which it compacts the conversation
    compaction_words: str  # from its request for that
    compact_env: dict[str, str] = field(default_factory=dict)
    compact_files: dict[str, str] = field(default_factory=dict)  # by their path in the project
    handover: str = "{}"  # the form in which it wants the model's answer
    asides: dict[str, str] = field(default_factory=dict)  # words from its other requests: the answer
    program: str = ""  # in node_modules, if the usual one is put in place by an install script
    rules: dict = field(default_factory=dict)  # its provider's dialect
    runtime: str = ""  # an npm package whose `bin` folder holds the interpreter, if that is not Node
    needs_home: str = ""  # a variable that must name its folder


def shell_tool(name, **arguments):
    return lambda command: Call(name, {"command": command, **arguments})


def codex_shell(command):
    return Call("exec", f"const run = await tools.exec_command({json.dumps({'cmd': command})}); text(run.output);")


SNAPSHOT = "<state_snapshot>{}</state_snapshot>"
CODEX_EXEC = "exec --dangerously-bypass-approvals-and-sandbox --skip-git-repo-check"
OMP_SETTINGS = "modelRoles:\n  default: anthropic/claude-opus-4-8\nstartup:\n  setupWizard: false\n"
SMALL_CLAUDE = {"anthropic": {"models": {"claude-sonnet-5-5": {"limit": {"context": 16_000, "output": 4000}}}}}

CLIENTS = [
    Client(
        name="opencode",
        package="opencode-ai@1.19.5",
        program=f"opencode-{PLATFORM}/bin/opencode",
        host="api.anthropic.com",
        env={"ANTHROPIC_API_KEY": KEY},
        start="run",
        resume="run -c",
        shell=shell_tool("bash"),
        config={
            ".config/opencode/opencode.json": json.dumps(
                {"$schema": "https://opencode.ai/config.json", "model": "anthropic/claude-sonnet-5-5"}
            )
        },
        transcripts=".local/share/opencode/*.db*",
        compact="run -c Pause.",
        compact_env={"OPENCODE_CONFIG_CONTENT": json.dumps({"provider": SMALL_CLAUDE})},
        compaction_words="You are a context summarization",
    ),
    Client(
        name="kimi",
        package="@moonshot-ai/kimi-code@2.11.1",
        host="api.moonshot.ai",
        env={"KIMI_MODEL_NAME": "kimi-for-coding", "KIMI_MODEL_API_KEY": KEY},
        start="-p",
        resume="-c -p",
        shell=shell_tool("Bash"),
        config={".kimi-code/config.toml": "# The model is named in the environment.\n"},
        transcripts=".kimi-code/sessions/**/*",
        compact="-c -p Pause.",
        compact_env={"KIMI_MODEL_MAX_CONTEXT_SIZE": "64000"},
        compaction_words="about to run out of context",
        rules={"needs_reasoning": True, "usage": "choice"},
    ),
    Client(
        name="claude",
        package="@anthropic-ai/claude-code@2.1.358",
        program=f"@anthropic-ai/claude-code-{PLATFORM}/claude",
        host="api.anthropic.com",
        env={"ANTHROPIC_API_KEY": KEY},
        start="-p",
        resume="--continue -p",
        shell=shell_tool("Bash"),
        config={".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash"]}})},
        transcripts=".claude/projects/**/*.jsonl",
        compact="--continue -p /compact",
        compaction_words="Respond with TEXT ONLY",
        handover="<summary>{}</summary>",
    ),
    Client(
        name="codex",
        package="@openai/codex@0.177.4",
        host="api.openai.com",
        env={"CODEX_API_KEY": KEY},
        start=CODEX_EXEC,
        resume=f"{CODEX_EXEC} resume --last",
        shell=codex_shell,
        config={".codex/config.toml": 'model_reasoning_effort = "low"\n'},
        transcripts=".codex/sessions/**/*.jsonl",
        compact=f"{CODEX_EXEC} -c model_auto_compact_token_limit=1000 resume --last Pause.",
        compaction_words="CONTEXT CHECKPOINT COMPACTION",
    ),
    Client(
        name="pi",
        package="@earendil-works/pi-coding-agent@1.11.0",
        host="api.anthropic.com",
        env={"ANTHROPIC_API_KEY": KEY},
        start="-p",
        resume="-c -p",
        shell=shell_tool("bash"),
        config={
            ".pi/agent/settings.json": json.dumps({"defaultProvider": "anthropic", "defaultModel": "claude-sonnet-5-5"})
        },
        transcripts=".pi/agent/sessions/**/*.jsonl",
        compact="--approve -c -p Pause.",
        compact_files={
            ".pi/settings.json": json.dumps({"compaction": {"reserveTokens": 995_000, "keepRecentTokens": 10}})
        },
        compaction_words="You are a context summarization",
    ),
    Client(
        name="gemini",
        package="@google/gemini-cli@0.72.0",
        host="generativelanguage.googleapis.com",
        env={"GEMINI_API_KEY": KEY, "GEMINI_CLI_TRUST_WORKSPACE": "true"},
        start="--yolo -p",
        resume="--yolo --resume latest -p",
        shell=shell_tool("run_shell_command"),
        config={".gemini/settings.json": json.dumps({"model": {"name": "gemini-3.8-flash"}})},
        transcripts=".gemini/tmp/*/chats/*",
        compact="--yolo --resume latest -p Pause.",
        compact_files={".gemini/settings.json": json.dumps({"model": {"compressionThreshold": 0.01}})},
        asides={
            "is stuck in a": json.dumps({"unproductive_state_analysis": "Fine.", "unproductive_state_confidence": 0})
        },
        compaction_words="<state_snapshot>",
        handover=SNAPSHOT,
    ),
    Client(
        name="qwen",
        package="@qwen-code/qwen-code@0.24.4",
        host="dashscope.aliyuncs.com",
        env={
            "OPENAI_API_KEY": KEY,
            "OPENAI_BASE_URL": "https://dashscope.aliyuncs.com/compatible-mode/v1",
            "OPENAI_MODEL": "qwen3-coder-plus",
        },
        start="--yolo -p",
        resume="--yolo --continue -p",
        # It sometimes loses the output of a command that exits at once.
        shell=lambda command: Call("run_shell_command", {"command": f"{command} && sleep 0.2"}),
        config={".qwen/settings.json": json.dumps({"$version": 4})},
        transcripts=".qwen/projects/*/chats/*.jsonl",
        compact="--yolo --continue -p /compress",
        asides={"memory extraction subagent": "Nothing to remember."},
        compaction_words="<state_snapshot>",
        handover=SNAPSHOT,
    ),
    Client(
        name="omp",
        package="@oh-my-pi/pi-coding-agent@18.2.3",
        runtime=f"@oven/bun-{PLATFORM.replace('arm64', 'aarch64')}@1.5.0",
        host="api.anthropic.com",
        env={"ANTHROPIC_API_KEY": KEY},
        start="-p",
        resume="-c -p",
        shell=shell_tool("bash"),
        config={".omp/agent/config.yml": OMP_SETTINGS},
        transcripts=".omp/agent/sessions/**/*.jsonl",
        compact="--config small.yml -c -p Pause.",
        compact_files={
            "small.yml": json.dumps(
                {"compaction": {"thresholdTokens": 5000, "keepRecentTokens": 10, "methodOrder": ["soft"]}}
            )
        },
        compaction_words="coding-assistant conversations in the exact specified",
    ),
    Client(
        name="hermes",
        package="hermes-agent==0.19.0",
        host="api.deepseek.com",
        env={"DEEPSEEK_API_KEY": KEY},
        start="chat --quiet --yolo -q",
        resume="chat --quiet --yolo --continue -q",
        shell=shell_tool("terminal"),
        config={".hermes/config.yaml": "model:\n  provider: deepseek\n  default: deepseek-v4-pro\n"},
        transcripts=".hermes/state.db*",
        compact="chat --quiet --yolo --continue -q Pause.",
        compact_env={"HERMES_MANAGED_DIR": "small"},
        compact_files={
            "small/config.yaml": json.dumps({"model": {"context_length": 64_000}, "compression": {"protect_last_n": 2}})
        },
        compaction_words="You are a summarization agent",
        rules={"needs_reasoning": True},
    ),
    Client(
        name="dsh",
        package="deepseek-harness-runtime-bin==0.2.1rc2",
        host="api.deepseek.com",
        env={"DEEPSEEK_API_KEY": KEY, "DSH_PERMISSION_MODE": "danger-full-access"},
        needs_home="DSH_HOME",
        start="headless",
        resume="headless --session-id {session}",
        shell=shell_tool("bash", description="Run it"),
        config={"cordis.patch.yml": "[]\n"},
        transcripts="sessions/*/*/*.zstd",
        compact="headless --patch small.yml --session-id {session} Pause.",
        compact_files={
            "small.yml": json.dumps(
                [{"id": "compaction-basic", "config": {"thresholdRatio": 0.02, "retainRatio": 0.001}}]
            )
        },
        compaction_words="acting as a compaction engine",
    ),
]
