"""`/acp` and `/acp-cache`, in the clients that take extra commands from a flag or a variable.

Each shows its report to the user alone, with no model call.
"""

import json
import os
import shlex
from importlib.resources import files
from pathlib import Path

from bili_launcher.clients.client import Launch, our_files
from bili_launcher.clients.quirks import json_object
from bili_launcher.process import BILI

COMMANDS = {
    "acp": {"description": "Show what bili has folded and saved", "argv": [*BILI, "status"]},
    "acp-cache": {"description": "Show bili's report on the prompt cache", "argv": [*BILI, "cache"]},
}
# pi recognises these only as its first argument.
PI_SUBCOMMANDS = ("install", "remove", "uninstall", "update", "list", "config", "auth", "mcp")


def claude(launch: Launch) -> None:
    plugin = {".claude-plugin/plugin.json": json.dumps({"name": "bili"})}
    hooks = []
    for name, command in COMMANDS.items():
        plugin[f"commands/{name}.md"] = (
            f"---\ndescription: {command['description']}\ndisable-model-invocation: true\n---\n"
            f"Tell the user to run `bili {command['argv'][-1]}` in a terminal.\n"
        )
        # Status 2 stops the command from reaching the model, and shows the hook's stderr instead.
        run = {"type": "command", "command": f"{shlex.join(command['argv'])} >&2; exit 2"}
        hooks.append({"matcher": f"^(bili:)?{name}$", "hooks": [run]})
    plugin["hooks/hooks.json"] = json.dumps({"hooks": {"UserPromptExpansion": hooks}})
    folders = [launch.env.get("CLAUDE_CODE_PLUGIN_DIRS"), str(our_files(plugin))]
    launch.env["CLAUDE_CODE_PLUGIN_DIRS"] = os.pathsep.join(filter(None, folders))


def opencode(launch: Launch) -> None:
    settings = json_object(launch.env.get("OPENCODE_CONFIG_CONTENT") or "{}")
    if settings is not None:
        settings["plugin"] = [*settings.get("plugin", []), (_scripts() / "opencode.mjs").as_uri()]
        launch.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(settings, ensure_ascii=False)


def pi(launch: Launch) -> None:
    if not launch.arguments or launch.arguments[0] not in PI_SUBCOMMANDS:
        launch.arguments[:0] = ["--extension", str(_scripts() / "pi.mjs")]


def _scripts() -> Path:
    scripts = files(__package__) / "scripts"
    texts = {script.name: script.read_text("utf-8") for script in sorted(scripts.iterdir(), key=str)}
    return our_files({**texts, "commands.json": json.dumps(COMMANDS)})
