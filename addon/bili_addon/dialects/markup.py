"""What clients put into messages and results in their own name, known by its wording."""

import re

_CLIENT_TAGS = (
    "system-reminder|environment_context|environment_details|session_context|user_instructions|turn_aborted|"
    "current_datetime|system"
)
_CLIENT_TAG = re.compile(f"<({_CLIENT_TAGS})>")

_LEADING = re.compile(rf"(?:\s*<({_CLIENT_TAGS})>.*?</\1>)*", re.DOTALL)
_TRAILING = re.compile(rf"</((?!system>)(?:{_CLIENT_TAGS}))>\Z")  # people end their own prompts on </system>
_LONGEST_TAG = 40

_INSTRUCTIONS = r"Instructions from: |--- Rule from: |Contents of \S.*\.md\b|Instruction files were re-read"
_MODE = r"(?i:plan mode (is )?active|exited plan mode|operational mode has changed)"
_SPOKEN = re.compile(r"(?m)^<system-reminder>\s*The user sent ")
_APPENDED = re.compile(
    rf"{_SPOKEN.pattern}|^<system-reminder>\s*(?:{_INSTRUCTIONS}|.{{0,40}}{_MODE})"
    r"|^--- Newly Discovered Project Context"
)
_APPENDIX_ENDS = ("</system-reminder>", "--- End Project Context ---")
_LONGEST_APPENDIX = 40_000

_SKILL = re.compile(r"Base directory for this skill: .*|Skill tool loaded .*\s+<skill-loaded .*")
_UNTAGGED = re.compile(
    rf"{_SKILL.pattern}|Tool loaded\.\s*\Z|Skill \S+ is already loaded"
    r"|Attached media from tool result:|ERROR: Cannot read .*\(this model does not support "
)
_PLACEHOLDER = re.compile(r"(\[?File|Skill|Wasted call) .{0,300}(already loaded|unchanged since)")

# Of each topic, the newest holds. With no name given, the words that matched are the name.
_TOPICS = {
    re.compile(_MODE): "mode",
    re.compile(r"^<environment_context>"): "environment",
    re.compile(rf"({_INSTRUCTIONS}).*|^NEW_TASK from .*"): "",
}
_PASSING = re.compile(r"Note: .* (changed on disk|was modified)|Plan mode still active")
_OPENING = 300  # characters, within which a reminder says what it is


def own_words(text: str) -> str:
    """A user message without what the client wrapped in tags of its own."""
    pieces, start, unclosed = [], 0, set()
    for opening in _CLIENT_TAG.finditer(text):
        if opening.start() < start or opening[1] in unclosed:
            continue
        end = text.find(f"</{opening[1]}>", opening.end())
        if end < 0:
            unclosed.add(opening[1])
        else:
            pieces.append(text[start : opening.start()])
            start = end + len(opening[1]) + 3
    return "".join([*pieces, text[start:]]).strip()


def as_typed(text: str) -> str:
    """For showing a message again. Only wrappers at its ends go, since the user may have typed such tags too."""
    text = text[leading.end() if (leading := _LEADING.match(text)) else 0 :].strip()
    while (closing := _TRAILING.search(text[-_LONGEST_TAG:])) and (start := text.rfind(f"<{closing[1]}>")) >= 0:
        text = text[:start].rstrip()
    return text


def is_untagged_injection(text: str) -> bool:
    """Whether the client wrote this message in the user's role, with no tag to say so."""
    return bool(_UNTAGGED.match(text))


def skill_in(text: str) -> str:
    """What names the skill that this message loads, if it loads one."""
    return found[0] if (found := _SKILL.match(text)) else ""


def topic_of(reminder: str) -> str:
    """What a reminder governs until another replaces it. Empty for most, which matter only when they come."""
    for pattern, name in _TOPICS.items():
        if found := pattern.search(reminder[:_OPENING].lstrip()):
            return name or found[0]
    return ""


def is_passing(instruction: str) -> bool:
    """Whether a system message only says how things stood at the time."""
    return bool(_PASSING.search(instruction[:_OPENING]))


def is_placeholder(result: str) -> bool:
    """Whether the client left out what was asked for, believing that the model still sees an earlier copy."""
    return bool(_PLACEHOLDER.match(result))


def appendix(result: str) -> str:
    """What clients append to a result: a folder's instructions, or what the user typed while the tool ran.

    A file could end on the same words, so they are never moved into the user's role.
    """
    if not result[-_LONGEST_TAG:].rstrip().endswith(_APPENDIX_ENDS):
        return ""
    found = _APPENDED.search(result, max(len(result) - _LONGEST_APPENDIX, 0))
    return result[found.start() :].rstrip() if found else ""


def quotes_the_user(result: str) -> bool:
    return bool(_SPOKEN.search(appendix(result)))
