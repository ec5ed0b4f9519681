"""A user's machine for tests of several clients at once: one home folder, one project, and the mock as provider."""

import subprocess
from dataclasses import dataclass

from tests.clients.scenario import TIMEOUT, write_files
from tests.clients.table import CLIENTS
from tests.mock import Prompt, Provider, Rejection, Reply
from tests.mock.models import asks_for_compaction
from tests.proxy import folders_in

BY_NAME = {client.name: client for client in CLIENTS}
CLIENTS_SUMMARY = "The client's own summary: the notes were read, and nothing else is left to do."


@dataclass
class Run:
    status: int
    output: str
    errors: str
    prompts: list[Prompt]  # those of the conversation, without requests for titles and summaries
    rejections: list[Rejection]


class Desk:
    """`answers` maps words of the user's to the replies that follow them, one a call."""

    def __init__(self, folder, path, answers):
        self.home, self.project = folder / "home", folder / "project"
        (self.project / ".git").mkdir(parents=True)
        self._answers, self._prompts, self._path = answers, [], path
        self._provider = Provider(self._model)

    def __enter__(self):
        self._provider.__enter__()
        return self

    def __exit__(self, *error):
        self._provider.__exit__(*error)

    def run(self, *command, client=None, **variables):
        """Run a command in the project. With `client`, that client's key and configuration are in place."""
        provider, self._prompts, self._client = self._provider, [], client
        provider.rejections = []
        # To bili, the mock is a company's proxy with its own root certificate.
        env = dict.fromkeys(("HTTPS_PROXY", "https_proxy"), provider.proxy_url)
        env |= dict.fromkeys(("SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"), str(provider.ca_file))
        env |= {"PATH": self._path, "LANG": "C.UTF-8", "SHELL": "/bin/bash", **folders_in(self.home)}
        if client:
            write_files(self.home, client.config)
            env |= client.env
        done = subprocess.run(
            ["timeout", "--kill-after=5", str(TIMEOUT), *map(str, command)],
            cwd=self.project,
            env=env | variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            check=False,
        )
        return Run(done.returncode, done.stdout, done.stderr, self._prompts, provider.rejections)

    def _model(self, prompt):
        news = prompt.system + "".join(item.text for item in prompt.news)
        if asks_for_compaction(prompt) or self._client.compaction_words in news:
            return Reply(self._client.handover.format(CLIENTS_SUMMARY))
        if not prompt.tools:
            return Reply("A scripted title")
        self._prompts.append(prompt)
        asked = "\n".join(item.text for item in prompt.items if item.role != "assistant" and item.kind == "text")
        # A resumed session or a hand-off holds earlier tasks too, so the words that are listed last count.
        replies = next(self._answers[words] for words in reversed(self._answers) if words in asked)
        reply = replies.pop(0) if len(replies) > 1 else replies[0]
        return reply(prompt) if callable(reply) else reply
