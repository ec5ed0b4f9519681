"""How calls and their results are read, whatever the client."""

import pytest

from bili_addon.dialects.calls import action_of
from bili_addon.dialects.markup import own_words
from bili_addon.fold.actions import Verb, reads_as_refusal


@pytest.mark.parametrize(
    ("tool", "arguments", "verb", "locator"),
    [
        ("Read", {"file_path": "/a/b.py", "offset": 10, "limit": 5}, Verb.READ, "/a/b.py lines 10-14"),
        ("view", {"path": "b.py", "view_range": [3, 9]}, Verb.READ, "b.py lines 3-9"),
        ("edit", {"filePath": "b.py", "oldString": "a", "newString": "b"}, Verb.EDIT, "b.py"),
        ("MultiEdit", {"file_path": "b.py", "edits": [{"old_string": "a", "new_string": "b"}]}, Verb.EDIT, "b.py"),
        ("apply_patch", {"input": "*** Begin Patch\n*** Update File: b.py\n-a\n+b"}, Verb.EDIT, "b.py"),
        ("write_file", {"file_path": "b.py", "content": "x"}, Verb.WRITE, "b.py"),
        ("shell", {"command": ["sed", "-n", "1,9p", "b.py"]}, Verb.READ, "sed -n 1,9p b.py"),
        ("grep", {"pattern": "TODO", "path": "src"}, Verb.RUN, "TODO src"),
        ("webfetch", {"url": "https://example.com/a"}, Verb.RUN, "https://example.com/a"),
        ("update_plan", {"plan": []}, Verb.PLAN, ""),
        ("odd", {"path": 7, "command": None}, Verb.RUN, ""),
    ],
)
def test_calls_are_understood_whatever_the_client_calls_them(tool, arguments, verb, locator):
    action = action_of(tool, arguments)
    assert (action.verb, action.locator) == (verb, locator)


def test_only_the_clients_own_closed_tags_are_taken_out_of_a_users_words():
    assert own_words("<system-reminder>a</system-reminder> Fix <b>it</b>.") == "Fix <b>it</b>."
    assert own_words("What is <system-reminder> for?") == "What is <system-reminder> for?"


@pytest.mark.parametrize(
    ("result", "refused"),
    [
        ("The user rejected permission to use this specific tool call.", True),
        ("The user doesn't want to proceed with this tool use.", True),
        ("Could not find the exact text in a.py.", True),
        ("apply_patch verification failed: no such file", True),
        ("Exit code: 1", True),
        ("Found 2 matches of the string to replace.", True),
        ("Exit code: 0\nSuccess. Updated the following files:\nM not_found.py", False),
        ("The file /src/error.py has been updated.", False),
        ("Edit applied successfully.\n\nLSP errors detected in this file", False),
        ("", False),
    ],
)
def test_a_refused_change_is_known_by_its_words(result, refused):
    assert reads_as_refusal(result) is refused
