"""What particular clients need beyond the proxy variables."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from bili_addon.transport.addresses import is_loopback
from bili_launcher.clients.client import Launch, our_files
from bili_launcher.clients.discovery import expand

QWEN_FOLDERS = {"darwin": "/Library/Application Support/QwenCode", "win32": "C:/ProgramData/qwen-code"}


def codex(launch: Launch) -> None:
    """The TUI would hand its calls to a shared daemon, which keeps the proxy settings of its own first start."""
    if {"--no-daemon", "--remote", "agents"}.isdisjoint(launch.arguments):
        usage = subprocess.run([launch.program, "--help"], stdin=subprocess.DEVNULL, capture_output=True, check=False)
        if b"--no-daemon" in usage.stdout:
            launch.arguments.insert(0, "--no-daemon")


def claude(launch: Launch) -> None:
    """The `env` of its settings outranks the environment, and only a flag outranks that."""
    if not launch.adopted:
        return
    if any(argument.startswith("--settings") for argument in launch.arguments):
        launch.notices.append(f"{', '.join(launch.adopted)} in Claude Code's settings may take it past bili")
    else:
        ours = {"env": {name: launch.env[name] for name in launch.adopted}}
        launch.arguments.insert(0, f"--settings={json.dumps(ours)}")


def kimi(launch: Launch) -> None:
    with Path(launch.program).open("rb") as program:
        if b"kimi_cli" in program.read(2048):
            # The older kimi-cli lowers its reply limit as its own history grows, down to one token. 0 sends none.
            launch.env.setdefault("KIMI_MODEL_MAX_COMPLETION_TOKENS", "0")
            return
    for url in launch.endpoints:
        if not is_loopback(urlsplit(url).hostname or "") or "/bili/" in url:
            continue
        prefixed = f"{launch.proxy_url}/bili/{url}"
        variables = [name for name, value in launch.env.items() if name.startswith("KIMI_") and value == url]
        launch.env |= dict.fromkeys(variables, prefixed)
        if not variables and url not in launch.env.values():
            launch.notices.append(f"Kimi Code never sends loopback calls to a proxy; set its base_url to {prefixed}")


def qwen(launch: Launch) -> None:
    """It clears old tool results by the size of its own history. Its defaults rank below the user's settings."""
    variable = "QWEN_CODE_SYSTEM_DEFAULTS_PATH"
    system = Path(launch.env.get("QWEN_CODE_SYSTEM_SETTINGS_PATH") or "").parent
    folder = system if system.name else Path(QWEN_FOLDERS.get(sys.platform, "/etc/qwen-code"))
    existing = Path(launch.env.get(variable) or folder / "system-defaults.json")
    defaults = json_object(existing.read_text("utf-8-sig") if existing.exists() else "{}")
    if defaults is not None:
        clearing = defaults.setdefault("context", {}).setdefault("clearContextOnIdle", {})
        clearing.setdefault("toolResultsTotalCharsThreshold", -1)
        launch.env[variable] = str(our_files({"qwen-defaults.json": json.dumps(defaults)}) / "qwen-defaults.json")


def opencode_catalogue(settings: str) -> Iterator[str]:
    """Of the providers in its cached catalogue, those that the user has a key or a login for, or has named."""
    catalogue = _object_in("${XDG_CACHE_HOME:-~/.cache}/opencode/models.json")
    logins = _object_in("${XDG_DATA_HOME:-~/.local/share}/opencode/auth.json")
    for name, provider in catalogue.items():
        if not isinstance(provider, dict):
            continue
        has_key = any(variable in os.environ for variable in provider.get("env", ()))
        if has_key or name in logins or f'"{name}"' in settings or f'"{name}/' in settings:
            yield expand(str(provider.get("api", "")))


def json_object(text: str) -> dict[str, Any] | None:
    """Settings that may have comments. None if they are broken, which is for their own client to report."""
    import json5  # Slow to import.

    try:
        parsed = json5.loads(text)
    except ValueError:
        return None
    return parsed if isinstance(parsed, dict) else None


def _object_in(pattern: str) -> dict[str, Any]:
    try:
        return dict(json.loads(Path(expand(pattern)).expanduser().read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
