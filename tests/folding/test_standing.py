"""What is still in force stays in view: instructions, modes, skills, plans and answers, as real clients send them."""

import pytest

from tests.folding.rig import PLAN, bulk
from tests.mock import Call, Reply
from tests.mock.agents import Failure

ROOMY = {"window": 10**6}
RULE = "Never use floats for money."
SKILL = "Step text of the skill.\n" * 100 + RULE
PLAN_MODE = "<system-reminder>\n# Plan Mode\n\nPlan mode ACTIVE - you are in READ-ONLY phase.\n</system-reminder>"
COMPLETED = "Script completed\nWall time 0.0 seconds\nOutput:\n\n"
CODE = "def total(rows): return sum(row.net for row in rows if row.booked)"


def beside(rig, text):
    rig.agent.history[-1]["content"].append({"type": "text", "text": text})


def system(rig, text):
    rig.agent.history.append({"role": "system", "content": [{"type": "text", "text": text}]})


def agent_message(rig, author, kind, payload):
    text = f"Message Type: {kind}\nTask name: /root/kid\nSender: {author}\nPayload:\n{payload}"
    content = [{"type": "input_text", "text": text}]
    rig.agent.history.append({"type": "agent_message", "author": author, "recipient": "/root/kid", "content": content})


def load_skill(rig, text):
    rig.run("Skill", {"skill": "deploy"}, "Launching skill: deploy")
    beside(rig, text)


def skill(lines):
    return f"Base directory for this skill: /p/.claude/skills/deploy\n\n{bulk('skill', lines)}"


def blocks(*texts):
    return [{"type": "text", "text": text} for text in texts]


@pytest.mark.parametrize(
    "title",
    [
        "Contents of /p/sub/CLAUDE.md:",
        "Instruction files were re-read when this session started; these differ from their earlier copies — each "
        "replaces its earlier copy, and the instructions preamble above still applies:\n\n"
        "Contents of /p/CLAUDE.md (project instructions, checked into the codebase):",
    ],
    ids=["nested", "changed"],
)
def test_project_instructions_that_came_on_the_way_survive_a_fold(rig_for, title):
    rig = rig_for("anthropic")
    rig.work(2)
    beside(rig, f"<system-reminder>\n{title}\n\nNever push to main.\n</system-reminder>")
    rig.work_until_folded()
    assert "Never push to main." in rig.prompts[-1].text


def test_the_users_answer_to_a_question_survives_a_fold(rig_for):
    rig = rig_for("anthropic")
    answer = 'The user answered: "Which db?"="Use sqlite, never postgres". Read the answers carefully.'
    rig.run("AskUserQuestion", {"questions": [{"question": "Which db?"}]}, answer)
    rig.work_until_folded()
    assert "never postgres" in rig.prompts[-1].text


def test_a_codex_sub_agents_task_outlasts_a_note_from_its_parent(rig_for):
    rig = rig_for("responses")
    rig.work(1)
    agent_message(rig, "/root", "NEW_TASK", "Audit the lexer.")
    rig.work(1)
    agent_message(rig, "/root", "MESSAGE", "Also mind unicode.")
    rig.work_until_folded()
    assert b"Also mind unicode." in rig.prompts[-1].raw
    assert b"Audit the lexer." in rig.prompts[-1].raw


def test_reports_of_codex_sub_agents_stay_within_their_share(rig_for, default_proxy):
    rig = rig_for("responses", default_proxy, rules=ROOMY)
    for number in range(50):
        rig.run("wait_agent", {"timeout_ms": 10000}, '{"message":"Wait completed.","timed_out":false}')
        agent_message(rig, f"/root/k{number}", "FINAL_ANSWER", bulk(number, 160))
    rig.work_until_folded()
    assert rig.prompts[-1].tokens < 100_000  # the budget


def test_an_old_notice_of_a_changed_file_does_not_follow_the_newer_code(rig_for):
    rig = rig_for("anthropic", model="claude-opus-5")
    rig.work(8)
    system(
        rig,
        "Note: /p/sum.py changed on disk since you last read it. That's usually deliberate, so take it as the current "
        "state rather than reverting it. Here are the relevant changes (shown with line numbers):\n1\tOLD = 1",
    )
    rig.step(Reply(calls=[Call("write", {"path": "/p/sum.py", "content": CODE})]))
    rig.work_until_folded(2)
    text = rig.prompts[-1].text
    assert "OLD = 1" not in text or text.find(CODE) > text.find("OLD = 1")


def test_a_skill_is_sent_once_after_a_fold(rig_for):
    rig = rig_for("anthropic")
    load_skill(rig, skill(25))
    rig.work_until_folded()
    assert rig.prompts[-1].text.count(skill(25)) == 1


@pytest.mark.parametrize("again", [False, True], ids=["control", "invoked again"])
def test_a_skill_that_is_already_loaded_stays_loaded(rig_for, again):
    rig = rig_for("anthropic")
    load_skill(rig, skill(100))
    if again:
        load_skill(rig, "Skill /deploy is already loaded above; instructions unchanged.")
    for number in range(8):
        rig.say(bulk(f"request {number}", 25))
    rig.work_until_folded(2)
    assert skill(100) in rig.prompts[-1].text


def test_a_skill_that_codex_read_survives_a_fold(rig_for):
    rig, text = rig_for("responses"), bulk("skill", 50)
    script = 'const run = await tools.exec_command({"cmd": "cat .agents/skills/deploy/SKILL.md"}); text(run.output);'
    rig.run("exec", {"input": script}, COMPLETED + text)
    rig.work_until_folded(2)
    assert text in rig.prompts[-1].text


@pytest.mark.parametrize("loaded", [False, True], ids=["control", "tool loaded"])
def test_the_message_being_worked_on_outlasts_a_tool_search(rig_for, loaded):
    rig, task = rig_for("anthropic"), bulk("the specification", 400)
    rig.say(task)
    if loaded:
        rig.run("ToolSearch", {"query": "select:WebFetch"}, "")
        beside(rig, "Tool loaded.")
    rig.work_until_folded(2)
    assert task in rig.prompts[-1].text


def test_turns_that_cannot_leave_do_not_cause_a_fold_every_few_calls(rig_for, default_proxy):
    rig = rig_for("responses", default_proxy, rules=ROOMY)
    for number in range(36):
        rig.run("wait_agent", {"timeout_ms": 10000}, '{"message":"Wait completed.","timed_out":false}')
        agent_message(rig, f"/root/k{number}", "FINAL_ANSWER", bulk(number, 160))
    rig.lines, before = 120, len(rig.folds())
    rig.work(30)
    assert len(rig.folds()) - before <= 3


def test_plan_mode_in_a_reminder_survives_a_fold(rig_for):
    rig = rig_for("anthropic", model="claude-sonnet-5")
    rig.step(Reply("What next?"))
    rig.agent.tell("<system-reminder>\nPlan mode is active. You MUST NOT make any edits.\n</system-reminder>")
    beside(rig, "Plan it.")
    rig.work_until_folded()
    assert "Plan mode is active" in rig.prompts[-1].text


def test_codexs_new_working_directory_survives_a_fold(rig_for):
    rig = rig_for("responses")
    rig.step(Reply("What next?"))
    rig.agent.tell("<environment_context>\n  <cwd>/work/other</cwd>\n</environment_context>")
    rig.agent.tell("Go on here.")
    rig.work_until_folded()
    assert "/work/other" in rig.prompts[-1].text


def test_opencodes_plan_mode_is_still_in_force_after_a_fold(rig_for):
    rig = rig_for("anthropic")
    rig.step(Reply("What next?"))
    rig.agent.history.append({"role": "user", "content": blocks("How would you fix it?", PLAN_MODE)})
    assert "Plan mode ACTIVE" in rig.text_after_folds()


@pytest.mark.parametrize(
    "ending",
    [
        f"<system-reminder>\nInstructions from: /p/sub/AGENTS.md\n{RULE}\n</system-reminder>",
        "--- Newly Discovered Project Context ---\n--- Context from: /p/sub/GEMINI.md ---\n"
        f"{RULE}\n--- End of Context from: /p/sub/GEMINI.md ---\n--- End Project Context ---",
        "<system-reminder>\n--- Rule from: .qwen/rules/b.md ---\n"
        f"{RULE}\n--- End of Rule from: .qwen/rules/b.md ---\n</system-reminder>",
    ],
    ids=["opencode", "gemini", "qwen"],
)
def test_a_folders_instructions_that_came_with_a_read_survive_a_fold(rig_for, ending):
    rig = rig_for("chat")
    rig.run("read", {"filePath": "/p/sub/a.py"}, f"{bulk('a.py', 120)}\n\n{ending}")
    assert RULE in rig.text_after_folds()


def test_a_skill_that_pi_loaded_by_reading_it_survives_a_fold(rig_for):
    rig = rig_for("anthropic")
    rig.run("read", {"path": "/home/me/.pi/agent/skills/deploy/SKILL.md"}, SKILL)
    assert RULE in rig.text_after_folds(2)


def test_a_skill_survives_qwens_answer_that_it_is_already_loaded(rig_for):
    rig = rig_for("chat")
    rig.run("skill", {"skill": "deploy"}, SKILL)
    rig.run("skill", {"skill": "deploy"}, 'Skill "deploy" is already loaded in context.')
    assert RULE in rig.text_after_folds()


def test_a_failed_update_does_not_displace_the_plan(rig_for):
    rig = rig_for("anthropic")
    rig.step(Reply(calls=[PLAN]))
    rig.run("todowrite", {"todos": "oops"}, Failure("The todowrite tool was called with invalid arguments"))
    assert "Fix the parser" in rig.text_after_folds()


def test_kimis_skill_is_shown_once_and_not_as_the_users_words(rig_for):
    rig = rig_for("chat")
    rig.run("Skill", {"skill": "deploy"}, 'Skill "deploy" loaded inline. Follow its instructions.')
    loaded = f'<skill-loaded name="deploy" trigger="model-tool" source="project">\n{SKILL}\n</skill-loaded>'
    rig.agent.tell(f"Skill tool loaded instructions for this request. Follow them.\n\n{loaded}")
    assert rig.text_after_folds().count(RULE) == 1


def test_a_codex_script_that_calls_notify_can_be_folded(rig_for):
    rig, progress = rig_for("responses"), bulk("progress")
    rig.run("exec", {"input": "notify(r.output)"}, COMPLETED)
    rig.agent.history.append(rig.agent.history[-1] | {"output": progress})
    rig.work_until_folded(3)
    assert progress not in rig.prompts[-1].text


def test_a_late_result_is_never_parted_from_its_call(rig_for):
    rig = rig_for("responses")
    rig.run("exec", {"input": "notify(r.output)"}, "Script running")
    late = rig.agent.history[-1] | {"output": "Still running."}
    for _ in range(40):
        rig.step()
        rig.agent.history.append(late)
    rig.work_until_folded(3)
    assert "Script running" not in rig.prompts[-1].text


def test_a_mode_that_has_been_left_is_not_kept_in_force(rig_for):
    rig = rig_for("anthropic")
    rig.step()
    beside(rig, PLAN_MODE)
    rig.step()
    beside(rig, "<system-reminder>\nYou have exited plan mode.\n</system-reminder>")
    assert "READ-ONLY" not in rig.text_after_folds()


def test_a_documentation_tool_does_not_displace_a_skill(rig_for):
    rig = rig_for("chat")
    rig.run("skill", {"skill": "deploy"}, SKILL)
    for number in range(12):
        rig.run("mcp__deepwiki__ask_question", {"repoName": "a/b", "question": f"How {number}?"}, bulk(number, 40))
    assert RULE in rig.text_after_folds(2)


def test_plan_mode_left_inside_a_result_is_not_kept_in_force(rig_for):
    rig = rig_for("anthropic")
    rig.step()
    beside(rig, PLAN_MODE)
    rig.run(
        "bash",
        {"command": "ls"},
        "a.py\n\n<system-reminder>\n## Exited Plan Mode\n</system-reminder>",
    )
    text = rig.text_after_folds(2)
    assert "READ-ONLY" not in text


def test_turns_with_late_results_leave_once_they_are_old(rig_for):
    rig = rig_for("responses")
    late = None
    for number in range(20):
        rig.run("exec", {"input": f"notify({number})"}, "Script running")
        result = rig.agent.history[-1]
        rig.agent.history += [late] if late else []
        late = result | {"output": bulk(f"late {number}", 30)}
    rig.work_until_folded(4)
    assert rig.prompts[-1].text.count("Script running") == 0
