"""`/acp` and `/acp-cache`, in the clients that take extra commands from a flag or a variable."""

import json
import os
import shlex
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
        plugin[f"skills/{name}/SKILL.md"] = (
            f"---\nname: {name}\ndescription: {command['description']}\ndisable-model-invocation: true\n---\n"
            f"Tell the user to run `bili {command['argv'][-1]}` in a terminal.\n"
        )
        # Status 2 stops the command from reaching the model, and shows the hook's stderr instead.
        run = {"type": "command", "command": f"{shlex.join(command['argv'])} >&2; exit 2"}
        hooks.append({"matcher": f"^(bili:)?{name}$", "hooks": [run]})
    plugin["hooks/hooks.json"] = json.dumps({"hooks": {"UserPromptExpansion": hooks}})
    folders = [launch.env.get("CLAUDE_CODE_PLUGIN_DIRS"), str(our_files(plugin))]
    launch.env["CLAUDE_CODE_PLUGIN_DIRS"] = os.pathsep.join(filter(None, folders))


def opencode(launch: Launch) -> None:
    """A plugin could spare the model call, but any plugin makes opencode wait for npm at its start."""
    settings = json_object(launch.env.get("OPENCODE_CONFIG_CONTENT") or "{}")
    if settings is None:
        return
    for name, command in COMMANDS.items():
        template = f"!`{shlex.join(command['argv'])} 2>&1`\n\nThis report is for me to read. Reply only: OK"
        ours = {"description": command["description"], "template": template}
        settings.setdefault("command", {}).setdefault(name, ours)
    launch.env["OPENCODE_CONFIG_CONTENT"] = json.dumps(settings, ensure_ascii=False)


def pi(launch: Launch) -> None:
    if not launch.arguments or launch.arguments[0] not in PI_SUBCOMMANDS:
        extension = Path(__file__).with_name("pi.mjs").read_text("utf-8")
        folder = our_files({"bili.mjs": extension, "commands.json": json.dumps(COMMANDS)})
        launch.arguments[:0] = ["--extension", str(folder / "bili.mjs")]
