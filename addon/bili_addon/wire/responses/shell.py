"""The built-in tools of Responses that the client runs: shell, local shell and apply-patch.

Each has item types of its own. They are read as calls and results, so that they are folded and found like any other.
"""

import json
import shlex

from bili_addon.fold.history import Json, Kind, Part
from bili_addon.wire.parts import call_part

TOOLS = ("shell", "local_shell", "apply_patch")
CALLS = {f"{tool}_call": tool for tool in TOOLS}
OUTPUTS = tuple(f"{call}_output" for call in CALLS)


def read_call(item: Json) -> Part:
    """A call, with the arguments that a function for the same job would have."""
    if item["type"] == "apply_patch_call":
        arguments = item["operation"]
    elif item["type"] == "shell_call":
        arguments = {"command": "\n".join(item["action"]["commands"])}
    else:
        arguments = {"command": shlex.join(item["action"]["command"])}
    return call_part(item["call_id"], CALLS[item["type"]], arguments)


def read_output(item: Json) -> Part:
    """A result. A shell's has each command's output in turn, with its ending if that was no success."""
    output = item.get("output") or ""
    text = output if isinstance(output, str) else "\n".join(filter(None, map(_printed, output)))
    return Part(Kind.RESULT, text, str(item.get("call_id") or item["id"]), failed=item.get("status") == "failed")


def replace(item: Json, text: str) -> None:
    """Put text in place of a result, or JSON in place of a call's arguments, in the shape that the item demands."""
    match item["type"]:
        case "apply_patch_call":
            item["operation"] = _merged(item["operation"], text)
        case "shell_call":
            item["action"]["commands"] = [json.loads(text).get("command", "")]
        case "local_shell_call":
            item["action"]["command"] = [json.loads(text).get("command", "")]
        case "shell_call_output" if item["output"]:
            outcomes = [entry["outcome"] for entry in item["output"]]
            worst = next((outcome for outcome in outcomes if not _succeeded(outcome)), outcomes[-1])
            item["output"] = [{"stdout": text, "stderr": "", "outcome": worst}]
        case "local_shell_call_output" | "apply_patch_call_output":
            item["output"] = text


def _merged(operation: Json, arguments: str) -> Json:
    """The operation with these values. No field may be left out, so one that has no value is empty."""
    edited = json.loads(arguments)
    return {key: edited.get(key, "") for key in operation}


def _printed(entry: Json) -> str:
    """One command's output, with its ending if that was no success."""
    outcome = entry["outcome"]
    lines = [entry.get("stdout"), entry.get("stderr")]
    if outcome["type"] != "exit":
        lines.append(f"Ended by {outcome['type']}")
    elif not _succeeded(outcome):
        lines.append(f"Exit code {outcome['exit_code']}")
    return "\n".join(filter(None, lines))


def _succeeded(outcome: Json) -> bool:
    return outcome["type"] == "exit" and not outcome.get("exit_code")
