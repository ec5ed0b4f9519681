"""What bili adds inside a client: `/acp`, `/acp-cache` and a notice of each fold.

All of it comes from a flag or a variable that points at files of ours, beside whatever the user has set up.
"""

import json
import os
import re
import shlex
from pathlib import Path
from typing import Any

from bili_addon.call import fold_notice
from bili_launcher.clients.client import Launch, our_files
from bili_launcher.clients.quirks import json_object, qwen_defaults
from bili_launcher.process import BILI

COMMANDS = {
    "acp": {"description": "Show what bili has folded and saved", "argv": [*BILI, "status"]},
    "acp-cache": {"description": "Show bili's report on the prompt cache", "argv": [*BILI, "cache"]},
}
# pi recognises these only as its first argument.
PI_SUBCOMMANDS = ("install", "remove", "uninstall", "update", "list", "config", "auth", "mcp")
HERMES_MANAGED_FOLDER = Path("/etc/hermes")

_NOTICE = f'"${fold_notice.FILE_VARIABLE}"'
# A hook's `systemMessage` is shown to the user, and is not sent to the model.
_SHOW_FOLD = f"""if [ -s {_NOTICE} ]; then printf '{{"systemMessage":"%s"}}' "$(cat {_NOTICE})"; rm -f {_NOTICE}; fi"""


def claude(launch: Launch) -> None:
    """Add a plugin. Each command is a skill, which a hook answers before it reaches the model."""
    hooks = {"UserPromptExpansion": _command_hooks(), "PostToolUse": [_hook(_SHOW_FOLD)], "Stop": [_hook(_SHOW_FOLD)]}
    plugin = _skills() | {
        ".claude-plugin/plugin.json": json.dumps({"name": "bili"}),
        "hooks/hooks.json": json.dumps({"hooks": hooks}),
    }
    folders = [launch.env.get("CLAUDE_CODE_PLUGIN_DIRS"), str(our_files(plugin))]
    launch.env["CLAUDE_CODE_PLUGIN_DIRS"] = os.pathsep.join(filter(None, folders))


def opencode(launch: Launch) -> None:
    """Add the commands as templates, which work in each of its interfaces, and a plugin to its terminal UI."""
    if not launch.env.get("OPENCODE_TUI_CONFIG"):
        interface = json.dumps({"plugin": [_script("opencode.mjs").as_uri()]})
        launch.env["OPENCODE_TUI_CONFIG"] = str(our_files({"tui.json": interface}) / "tui.json")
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
        launch.arguments[:0] = ["--extension", str(_script("pi.mjs"))]


def omp(launch: Launch) -> None:
    """Add pi's extension, unless the first argument may be one of omp's many subcommands."""
    if not launch.arguments or not re.fullmatch(r"[a-z][a-z-]*|--help|-h|--version|-v", launch.arguments[0]):
        launch.arguments[:0] = ["--extension", str(_script("pi.mjs"))]


def dsh(launch: Launch) -> None:
    """Add a plugin to the profile for this run. dsh reads its own options only beside the profile's name."""
    first, *rest = launch.arguments or [""]
    names_a_profile = first.startswith("--profile") or (first[:1].isalnum() and first != "plugin")
    if not names_a_profile or any(argument.startswith("--dump-") for argument in rest):
        return
    patch = [{"insert": [{"id": "bili", "name": _script("dsh.mjs").as_uri()}]}]
    place = 0 if first.startswith("-") else 1
    launch.arguments[place:place] = ["--patch", str(our_files({"patch.yml": json.dumps(patch)}) / "patch.yml")]


def hermes(launch: Launch) -> None:
    """Add quick commands through its managed settings, unless an administrator uses those."""
    if launch.env.get("HERMES_MANAGED_DIR") or HERMES_MANAGED_FOLDER.exists():
        return
    commands = {name: {"type": "exec", "command": shlex.join(command["argv"])} for name, command in COMMANDS.items()}
    launch.env["HERMES_MANAGED_DIR"] = str(our_files({"config.yaml": json.dumps({"quick_commands": commands})}))


def qwen(launch: Launch) -> None:
    """Add skills and hooks like Claude Code's to its system defaults. It shows a notice only when a turn ends."""
    if os.name != "posix":
        return
    with qwen_defaults(launch) as defaults:
        defaults.setdefault("skills", {}).setdefault("directories", []).append(str(our_files(_skills()) / "skills"))
        hooks = defaults.setdefault("hooks", {})
        hooks.setdefault("UserPromptExpansion", []).extend(_command_hooks())
        hooks.setdefault("Stop", []).append(_hook(_SHOW_FOLD))


def _skills() -> dict[str, str]:
    """A skill for each command, by its path. The model gets one only if hooks are switched off."""
    return {
        f"skills/{name}/SKILL.md": (
            f"---\nname: {name}\ndescription: {command['description']}\ndisable-model-invocation: true\n---\n"
            f"Tell the user to run `bili {command['argv'][-1]}` in a terminal.\n"
        )
        for name, command in COMMANDS.items()
    }


def _command_hooks() -> list[dict[str, Any]]:
    """A hook for each command. Status 2 stops it from reaching the model, and shows the hook's stderr instead."""
    return [
        {"matcher": f"^(bili:)?{name}$"} | _hook(f"{shlex.join(command['argv'])} >&2; exit 2")
        for name, command in COMMANDS.items()
    ]


def _hook(command: str) -> dict[str, Any]:
    return {"hooks": [{"type": "command", "command": command}]}


def _script(name: str) -> Path:
    """A copy of one of our scripts, beside the module that they share and the table of commands."""
    texts = {each: (Path(__file__).parent / "scripts" / each).read_text("utf-8") for each in (name, "bili.mjs")}
    return our_files(texts | {"commands.json": json.dumps(COMMANDS)}) / name
