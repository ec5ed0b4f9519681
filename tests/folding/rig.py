"""An agent, a proxy and a provider, with a model that works for ever unless it is given something else to say."""

import itertools
import random
import subprocess
import uuid
from collections import deque

from tests.mock import Call, Provider, Reply, summarise
from tests.mock.agents import AGENTS
from tests.proxy import BILI

OUR_TOOLS = ["compress", "decompress", "search_context", "acp_status"]
WINDOW = 40_000
SMALL = {"compress": {"modelContextLimit": WINDOW}}
PLAN = Call("todowrite", {"todos": [{"content": "Fix the parser", "status": "in_progress"}]})
WORDS = "parse render token buffer socket module commit branch cursor schema queue worker retry timeout".split()  # noqa: SIM905


def bulk(seed, lines=60):
    """About 20 tokens a line. Every line is different."""
    chance = random.Random(seed)
    return "\n".join(f"{' '.join(chance.choices(WORDS, k=5))} id{chance.getrandbits(48):012x}" for _ in range(lines))


def bili(proxy, *words, **options):
    done = subprocess.run([BILI, *words], env=proxy.env, capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def reasoning_becomes_text(agent):
    """opencode, at a model switch."""
    for message in agent.history:
        if "reasoning_content" in message:
            message["content"] = message.pop("reasoning_content") + (message.get("content") or "")
    agent.model = "gpt-5.4"


class Rig:
    def __init__(self, protocol, proxy, rules=None, intercepted=False, **agent):
        self.protocol, self.proxy, self.name = protocol, proxy, uuid.uuid4().hex
        self.intercepted = intercepted
        self.provider = Provider(self._model, **(rules or {}))
        self.summary = summarise
        self.prompts, self.summaries = [], []  # the conversation's requests, and the requests for summaries
        self.outputs = {}  # what a command or a path gives, where the usual bulk will not do
        self.lines = 60
        self._options, self._queued, self._numbers = agent, deque(), itertools.count()

    def __enter__(self):
        self.provider.__enter__()
        self.url = f"{self.proxy.url}/bili/{self.provider.url}"
        self.agent = self.new_agent(**self._options)
        self.agent.tell(f"Work on task {self.name}.")
        return self

    def __exit__(self, *error):
        self.provider.__exit__(*error)

    def new_agent(self, **options):
        way_in = {"url": self.provider.url, "proxy": self.proxy.url} if self.intercepted else {"url": self.url}
        return AGENTS[self.protocol](**way_in | {"tools": self.output, "session": self.name} | options)

    def output(self, call):
        subject = call.parsed.get("command") or call.parsed.get("path")
        if call.name in ("edit", "write", "todowrite"):
            return "Saved."
        return self.outputs[subject] if subject in self.outputs else bulk(f"{self.name} {subject}", self.lines)

    def first_output(self):
        return self.output(Call("bash", {"command": "step 0"}))

    def step(self, *replies, agent=None):
        """One call of the client's. The model gives these replies, which may be functions of the prompt."""
        self.queue(*replies)
        return (agent or self.agent).step()

    def queue(self, *replies):
        self._queued = deque(replies)

    def work(self, steps, agent=None):
        for _ in range(steps):
            self.step(agent=agent)

    def work_until_folded(self, folds=1, agent=None):
        wanted = len(self.folds()) + folds
        for _ in range(100 * folds):
            self.step(agent=agent)
            if len(self.folds()) >= wanted and "[Summary b" in self.prompts[-1].text:
                return
        raise AssertionError("no fold came")

    def say(self, text, *replies, agent=None):
        """End the model's turn, and begin another with this message."""
        self.step(Reply(f"That is part {next(self._numbers)} done."), agent=agent)
        (agent or self.agent).tell(text)
        return self.step(*replies, agent=agent)

    def run(self, tool, arguments, result):
        """The model calls one of the client's tools, which gives this result."""
        self.agent.tools = lambda call: result
        self.step(Reply(calls=[Call(tool, arguments)]))
        self.agent.tools = self.output

    def text_after_folds(self, folds=1):
        self.work_until_folded(folds)
        return self.prompts[-1].text

    def use(self, tool, arguments, agent=None):
        """The model calls one of our tools. Returns the result that it gets."""
        self.step(Reply(thinking="I need the past.", calls=[Call(tool, arguments)]), agent=agent)
        return next(item for item in self.prompts[-1].news if item.kind == "result")

    def folds(self):
        return [later for earlier, later in itertools.pairwise(self.prompts) if not later.extends(earlier)]

    def _model(self, prompt):
        if prompt.instruction:
            self.summaries.append(prompt)
            return self.summary(prompt)
        self.prompts.append(prompt)
        if self._queued:
            reply = self._queued.popleft()
            return reply(prompt) if callable(reply) else reply
        number = next(self._numbers)
        return Reply(f"Step {number}.", f"Thinking about {number}.", [Call("bash", {"command": f"step {number}"})])
