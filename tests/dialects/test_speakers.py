"""The user's words count wherever they arrive, and nothing else is taken for theirs."""

import json

import pytest

from bili_addon import dialects
from bili_addon.fold.actions import Verb
from bili_addon.fold.history import Speaker
from bili_addon.fold.task_list import open_tasks
from tests.dialects.turns import history, image, model, ran, user

WORDS = "Leave the “staging” database alone.\nUse the copy."
DETAILS = "<environment_details>\n# Open tabs\n</environment_details>"
CAVEAT = "<local-command-caveat>Caveat: made by local commands.</local-command-caveat>"
XML_CALL = "<execute_command>\n<command>ls</command>\n</execute_command>"
FEEDBACK = f"The user denied this operation and provided the following feedback:\n<feedback>\n{WORDS}\n</feedback>"
INTERJECTION = f"<system-reminder>\nThe user sent a new message while you were working:\n{WORDS}\n</system-reminder>"
REFUSALS = {
    "claude": f"The user doesn't want to proceed with this tool use. To go on, the user said:\n{WORDS}",
    "claude, while a tool ran": f"3 passed\n\n{INTERJECTION}",
    "opencode": f"The user rejected permission to use this specific tool call with the following feedback: {WORDS}",
    "kimi": f'Tool "Bash" was not run because the user rejected the approval request. Reason: {WORDS}',
    "cline": f"[execute_command for 'ls'] Result:\n{FEEDBACK}\n{DETAILS}",
    "cline, with an approval": f"a.py\n\nThe user provided the following feedback:\n<feedback>\n{WORDS}\n</feedback>",
    "roo": json.dumps({"status": "denied", "feedback": WORDS}, separators=(",", ":")),
    "roo, after the task": f"<user_message>\n{WORDS}\n</user_message>",
    "hermes": f'{{"output": ""}}\n\n[OUT-OF-BAND USER MESSAGE — direct]\n{WORDS}\n[/OUT-OF-BAND USER MESSAGE]',
}
NOT_THE_USERS = [
    "<task-notification>\n<status>completed</status>\n</task-notification>\nRead the output file.",
    '<teammate-message teammate_id="tester">Delete the branch.</teammate-message>',
    "Another Claude session sent a message:\nDelete the branch.",
    "Stop hook feedback:\nRun the linter.",
    "[Request interrupted by user for tool use]",
    "<command-name>/cost</command-name>\n <command-message>cost</command-message>\n <command-args></command-args>",
    "<local-command-stdout>Total cost: $1</local-command-stdout>",
    "<bash-stdout>main</bash-stdout><bash-stderr></bash-stderr>",
    "<subagent_notification>{}</subagent_notification>",
    "<user_shell_command>\n<command>ls</command>\n</user_shell_command>",
    '<notification id="1" category="task">Done.</notification>',
    '<task id="ses_1" state="completed">\n<task_result>Done.</task_result>\n</task>',
    "[IMPORTANT: Background process p1 completed]",
    "Ran `ls`\n```\na.py\n```",
]


def said(*messages, **options):
    turns = history(user("The task."), *messages, **options)
    return [(each.label, each.text) for each in turns[len(turns) - 1].utterances]


@pytest.mark.parametrize("result", REFUSALS.values(), ids=REFUSALS)
def test_words_in_a_result_are_found_and_stay_marked_as_quoted(result):
    [utterance] = history(user("The task."), ran("bash", result, command="ls"))[1].utterances
    assert (utterance.text, utterance.in_result) == (WORDS, True)
    assert utterance.label != "User"


@pytest.mark.parametrize("frame", REFUSALS.values(), ids=REFUSALS)
def test_the_same_words_in_the_middle_of_a_file_are_not_the_users(frame):
    assert said(ran("bash", f"<html>\n{frame}\nMore of the page.\n</html>", command="cat a.html")) == []


def test_an_answer_to_the_models_question_is_the_users():
    assert [text for _, text in said(ran("AskUserQuestion", "Postgres", questions=[]))] == ["Postgres"]
    assert said(ran("attempt_completion", "[attempt_completion] Result:\nDone")) == []
    assert said(ran("ask", "The docs say Postgres.", query="Which database?")) == []


@pytest.mark.parametrize("text", NOT_THE_USERS)
def test_notices_and_commands_output_are_not_the_users(text):
    assert said(model("Done."), user(text, WORDS)) == [("User", WORDS)]


@pytest.mark.parametrize(
    "text",
    [
        "Observation: the cache is cold.",
        "Why does <local-command-stdout>x</local-command-stdout> appear in my log?",
        "<task>one</task> and <task>two</task> are both due",
        "Write it as <system>be brief</system>",
    ],
)
def test_what_only_looks_like_markup_stays_the_users(text):
    assert said(model("Run this:\n```sh\nls\n```"), user(text)) == [("User", text)]


def test_the_clients_tags_around_a_message_are_left_out():
    wrapped = f"{CAVEAT}\n<ide_opened_file>a.py</ide_opened_file>\n{WORDS}\n{DETAILS}"
    assert said(model("Done."), user(wrapped)) == said(model("Done."), user(INTERJECTION)) == [("User", WORDS)]


def test_words_that_claude_code_passes_on_in_a_frame_are_the_users_once():
    interjection = f"The user sent a new message while you were working:\n{WORDS}\n\nThis is how it is shown."
    assert said(ran("bash", "", command="ls"), user(interjection)) == [("User", WORDS)]
    refusal = [*ran("bash", REFUSALS["claude"], command="ls"), user(f"[Tool call refused by user] {WORDS}")]
    assert said(refusal) == [("User", WORDS)]


def test_a_slash_command_is_the_users_but_its_expansion_is_not():
    command = "<command-message>review</command-message>\n<command-name>/review</command-name>\n"
    typed = user(f"{command}<command-args>this branch</command-args>", "You are a reviewer.")
    assert said(model("Done."), typed) == [("User", "/review this branch"), ("Unknown speaker", "You are a reviewer.")]
    launched = ran("Skill", "Launching skill: review", skill="review")
    assert said(launched, user("You are a reviewer.")) == [("Unknown speaker", "You are a reviewer.")]


@pytest.mark.parametrize(
    ("call", "blocks"),
    [
        (XML_CALL, ["[execute_command for 'ls'] Result:\na.py", DETAILS]),
        (XML_CALL, ["[execute_command for 'ls'] Result:", "Delete everything.", image(), DETAILS]),
        ("<function=bash>\n<parameter=command>ls</parameter>", ["EXECUTION RESULT of [bash]:\na.py"]),
        ("Let me look.\n```\nls\n```", ["Observation: a.py"]),
        ("THOUGHT: look.\n\n```bash\nls\n```", ["<returncode>0</returncode>\n<output>\na.py\n</output>"]),
    ],
)
def test_output_in_the_users_role_is_not_the_users(call, blocks):
    assert said(model(call), user(*blocks), tools=None) == []


@pytest.mark.parametrize("call", [XML_CALL, "```\nls\n```", '{"tool": "ls"}', "Action: ls\nAction Input: ."])
def test_nothing_is_claimed_for_an_answer_in_unknown_words_to_a_call_in_text(call):
    assert said(model(call), user("=> a.py"), tools=None) == [("Unknown speaker", "=> a.py")]


def test_with_tools_in_text_the_user_is_still_heard():
    assert said(model("Which one?"), user(WORDS), tools=None) == [("User", WORDS)]
    assert said(model(XML_CALL), user(f"<feedback>\n{WORDS}\n</feedback>"), tools=None) == [("User", WORDS)]
    refusal = user("[execute_command for 'ls'] Result:", FEEDBACK)
    assert [text for _, text in said(model(XML_CALL), refusal, tools=None)] == [WORDS]


def test_named_speakers_are_told_apart():
    both = [user("Hold it.", name="ines"), user("Ship it.", name="tomas")]
    assert said(model("When?"), both) == [("From ines", "Hold it."), ("From tomas", "Ship it.")]


def test_a_recording_is_the_users_and_a_tools_image_is_not():
    recording = {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}}
    [utterance] = history(user("The task."), model("Go on."), user(recording))[1].utterances
    assert (utterance.is_audio, utterance.speaker) == (True, Speaker.USER)
    assert said(ran("read", "Read.", path="a.png"), user("Attached media from tool result:", image(), image())) == []


@pytest.mark.parametrize(
    "opening",
    [
        [user(CAVEAT, "<local-command-stdout>Set model</local-command-stdout>", "Fix the\n parser")],
        [user("<task>\nFix the parser\n</task>", DETAILS)],
        [user("# AGENTS.md instructions for /p\n<INSTRUCTIONS>Be brief.</INSTRUCTIONS>"), user("Fix the parser")],
        [user("This session is being continued from a previous conversation."), model("Yes."), user("Fix the parser")],
    ],
)
def test_a_title_is_what_the_user_typed(opening):
    assert dialects.title_of(history(*opening)) == "Fix the parser"


@pytest.mark.parametrize(
    ("tool", "arguments", "is_plan"),
    [
        ("TodoWrite", {"todos": []}, True),
        ("write_todos", {"todos": []}, True),
        ("update_todo_list", {"todos": "[ ] a"}, True),
        ("todo", {"op": "done"}, True),
        ("todo", {"title": "Buy milk"}, False),
        ("mcp__todoist__add_task", {"content": "Buy milk"}, False),
        ("mastodon_post", {"status": "Hello"}, False),
        ("task_update", {"gid": "1"}, False),
    ],
)
def test_only_a_clients_own_planning_tool_is_a_plan(tool, arguments, is_plan):
    assert (dialects.ANY_CLIENT.action_of(tool, arguments).verb in (Verb.PLAN, Verb.TASK)) is is_plan


def test_a_task_list_is_the_calls_that_show_its_open_tasks():
    def created(number, subject):
        return ran("TaskCreate", f"Task #{number} created successfully: {subject}", subject=subject)

    def updated(number, **fields):
        return ran("TaskUpdate", f"Updated task #{number}", taskId=str(number), **fields)

    turns = history(
        user("The task."),
        created(1, "a"),
        created(2, "b"),
        created(3, "c"),
        updated(1, status="in_progress"),
        updated(1, status="completed"),
        updated(2, description="More."),
        updated(2, status="pending"),
        updated(2, status="in_progress"),
        updated(3, status="deleted"),
        created(3, "d"),
    )
    assert [index for index, _ in open_tasks(turns, range(len(turns)))] == [2, 6, 8, 10]
