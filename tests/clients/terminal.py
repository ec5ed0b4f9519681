"""A user at a shell, typing to a client's interactive UI, with a model whose next replies the test chooses."""

import itertools
import json
import re
import sysconfig
from contextlib import ExitStack
from dataclasses import replace

from tests.clients.desk import BY_NAME
from tests.clients.scenario import environment, write_files
from tests.clients.screen import Screen
from tests.clients.table import KEY
from tests.mock import Provider, Reply, summarise
from tests.mock.prompt import new_call_id
from tests.proxy import wait_for

PROMPT = "shell>"
# What each UI shows once it takes input.
READY = {"claude": "for shortcuts|for agents|mode on", "codex": "Ask Codex", "opencode": r"ctrl\+p"}


def past_first_use(name, projects):
    """The files with which a client has a login, trusts these folders, and has nothing to ask."""
    claude = {
        "hasCompletedOnboarding": True,
        "hasSeenAutoDefaultNudge": True,  # or it offers to change the permission mode that the settings name
        "customApiKeyResponses": {"approved": [KEY]},
        "projects": {str(project): {"hasTrustDialogAccepted": True} for project in projects},
    }
    codex = 'approval_policy = "never"\nsandbox_mode = "danger-full-access"\n'
    codex += "".join(f'[projects."{project}"]\ntrust_level = "trusted"\n' for project in projects)
    return {
        "claude": {
            ".claude.json": json.dumps(claude),
            ".claude/settings.json": json.dumps({"permissions": {"allow": ["Bash"], "defaultMode": "default"}}),
        },
        "codex": {".codex/auth.json": json.dumps({"OPENAI_API_KEY": KEY}), ".codex/config.toml": codex},
    }.get(name, {})


class Terminal(ExitStack):
    """`folder` gets a home and two repositories, `project` and `other`. The shell starts in the first."""

    def __init__(self, name, path, folder):
        super().__init__()
        self.client, self.project, self.other = BY_NAME[name], folder / "project", folder / "other"
        for repository in (self.project, self.other):
            (repository / ".git").mkdir(parents=True)
        write_files(folder / "home", self.client.config | past_first_use(name, [self.project, self.other]))
        self._expected, self._ids = {}, itertools.count(1)
        self.provider = self.enter_context(Provider(self._model, **self.client.rules))
        self.env = environment(self.client, self.provider, f"{sysconfig.get_path('scripts')}:{path}", folder / "home")
        self.screen = self.enter_context(Screen(["env", f"PS1={PROMPT} ", "bash", "--norc"], folder, self.env))

    def expect(self, words, *replies):
        """Have the model give these replies, in turn, to requests that hold `words`. Returns a list of those."""
        self._expected[words] = (list(replies), prompts := [])
        return prompts

    def run(self, command):
        """Type a command at the shell, on a cleared screen."""
        self.screen.wait_for(rf"{PROMPT}\s*\Z")
        self.screen.press("-l", "clear\n")
        self.screen.wait_for(rf"\A{PROMPT}\s*\Z")
        self.screen.press("-l", f"{command}\n")

    def start(self, command):
        """Start the client's UI, and wait until it takes input."""
        self.run(command)
        self.screen.wait_until_ready(READY[self.client.name])

    def say(self, words, *replies):
        """Send a message and wait to see the last of its replies. Returns the requests that they answered."""
        prompts = self.expect(words, *replies)
        self.screen.enter(words)
        self.screen.wait_for(re.escape(replies[-1].text))
        return prompts

    def paste(self, text):
        """As a terminal does it: at once, and between the marks of a bracketed paste."""
        self.screen.press("-l", "\x1b[200~" + text.replace("\n", "\r") + "\x1b[201~")
        self.screen.wait_for("(?i)pasted")

    def wait_until(self, condition):
        """The first true value of `condition`. If none comes, the failure shows the screen."""
        try:
            return wait_for(condition, 120)
        except AssertionError as error:
            raise AssertionError(self.screen.text) from error

    def back_at_the_shell(self):
        """All that is on the screen once the shell has its prompt again."""
        return self.screen.wait_for(rf"{PROMPT} \S[\s\S]*{PROMPT}\s*\Z")

    def leave(self):
        self.screen.enter("/exit")
        return self.screen.wait_for(rf"{PROMPT}\s*\Z")

    def _model(self, prompt):
        if prompt.ranges:
            return summarise(prompt)
        if not prompt.tools or "single-line task title" in prompt.text:  # Codex's request for a title has tools.
            return Reply("A title")
        for words, (replies, prompts) in reversed(self._expected.items()):
            if replies and words in prompt.text:
                prompts.append(prompt)
                reply = replies.pop(0)
                calls = [replace(call, id=new_call_id(prompt, next(self._ids))) for call in reply.calls]
                return replace(reply, calls=calls)
        return Reply("Nothing.")  # to a request for a suggestion
