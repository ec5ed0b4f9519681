"""The clients that we know, one row each. Any other command gets the general treatment."""

from pathlib import Path

from bili_launcher.clients import extensions, quirks
from bili_launcher.clients.client import Client

CLIENTS = {
    client.name: client
    for client in (
        Client(
            "opencode",
            one_prompt="run {options} {prompt}",
            files=(
                "${XDG_CONFIG_HOME:-~/.config}/opencode/*.json*",
                "${OPENCODE_CONFIG_DIR:-}/opencode.json*",
                "${OPENCODE_CONFIG:-}",
                "opencode.json*",
                ".opencode/opencode.json*",
            ),
            inline=("OPENCODE_CONFIG_CONTENT",),
            catalogue=quirks.opencode_catalogue,
            steps=(extensions.opencode,),
        ),
        Client(
            "kimi",
            one_prompt="{options} -p {prompt}",
            files=("${KIMI_CODE_HOME:-~/.kimi-code}/config.toml", "${KIMI_SHARE_DIR:-~/.kimi}/config.toml"),
            steps=(quirks.kimi,),
        ),
        Client(
            "claude",
            one_prompt="{options} -p {prompt}",
            overriding=(".claude/settings.json", ".claude/settings.local.json"),
            adopted=("${CLAUDE_CONFIG_DIR:-~/.claude}/settings.json",),
            # Message threads keep the history on the server, where it cannot be folded.
            variables={"CLAUDE_CODE_TETHER_LIVE": "0"},
            steps=(quirks.claude, quirks.claude_service, extensions.claude),
        ),
        Client(
            "codex",
            one_prompt="exec --skip-git-repo-check {options} {prompt}",
            files=("${CODEX_HOME:-~/.codex}/*.toml", ".codex/config.toml"),
            overriding=("${CODEX_HOME:-~/.codex}/.env",),
            steps=(quirks.codex,),
        ),
        Client(
            "pi",
            one_prompt="{options} -p {prompt}",
            files=("${PI_CODING_AGENT_DIR:-~/.pi/agent}/models.json",),
            overriding=("${PI_CODING_AGENT_DIR:-~/.pi/agent}/settings.json",),
            steps=(extensions.pi,),
        ),
        Client(
            "gemini",
            one_prompt="--skip-trust {options} -p {prompt}",
            files=("${GEMINI_CLI_HOME:-~}/.gemini/.env", ".gemini/.env", ".env"),
        ),
        Client(
            "qwen",
            one_prompt="{options} -p {prompt}",
            files=("${QWEN_HOME:-~/.qwen}/settings.json", ".qwen/settings.json", "~/.qwen/.env", ".qwen/.env", ".env"),
            steps=(quirks.qwen, extensions.qwen),
        ),
        Client(
            "omp",
            one_prompt="{options} -p {prompt}",
            files=(
                "${PI_CODING_AGENT_DIR:-~/.omp/agent}/models.y*ml",
                "${PI_CODING_AGENT_DIR:-~/.omp/agent}/.env",
                "~/.omp/profiles/*/agent/models.y*ml",
                ".env",
            ),
            proxy_variable="PI_PROXY",
            # With OpenAI it would keep the history on the server, where it cannot be folded.
            variables={"PI_OPENAI_STATEFUL": "0"},
            steps=(quirks.omp, extensions.omp),
        ),
        Client(
            "hermes",
            one_prompt="chat --quiet {options} -q {prompt}",
            files=("${HERMES_HOME:-~/.hermes}/config.yaml", "${HERMES_HOME:-~/.hermes}/profiles/*/config.yaml"),
            overriding=("${HERMES_HOME:-~/.hermes}/.env",),
            steps=(extensions.hermes,),
        ),
        Client(
            "dsh",
            files=(
                "${DSH_HOME:-~/.dsh}/*.y*ml",
                "${DSH_HOME:-~/.dsh}/.env",
                "${DSH_HOME:-~/.dsh}/profiles/*/cordis*.yml",
            ),
            steps=(extensions.dsh,),
        ),
        Client("copilot", files=("${COPILOT_HOME:-~/.copilot}/*.json",)),
        Client(
            "crush",
            files=(
                "${XDG_CONFIG_HOME:-~/.config}/crush/crush.json",
                "${XDG_DATA_HOME:-~/.local/share}/crush/crush.json",
                "crush.json",
                ".crush.json",
            ),
        ),
        Client("aider", files=("~/.aider.*.yml", ".aider.*.yml", "~/.env", ".env")),
    )
}


def client_for(command: str) -> Client:
    """The row for a command, which may be a path or have a Windows suffix."""
    name = Path(command).stem if Path(command).suffix.lower() in (".exe", ".cmd", ".bat") else Path(command).name
    # Node's own fetch obeys the proxy variables only when told to. The clients above bring their own support.
    return CLIENTS.get(name) or Client(name, variables={"NODE_USE_ENV_PROXY": "1"})
