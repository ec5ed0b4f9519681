"""A strict stand-in for the model providers, scripted models, and agents built on the official SDKs.

    steps = [Reply(thinking="Look first.", calls=[Call("bash", {"command": "ls"})]), Reply("Two files.")]
    with Provider(Script(steps), window=50_000) as provider:
        agent = AGENTS["anthropic"](provider.url, tools=lambda call: "a.py b.py")
        assert agent.say("What is here?") == "Two files."
    assert not provider.rejections
    assert provider.prompts[1].extends(provider.prompts[0])

The provider (provider.py) speaks Anthropic Messages, Chat Completions, Responses and Gemini, chosen by the end of the
path, and refuses what the real ones refuse; `Rules` (exchange.py) lists its switches. A model is any callable from
a `Prompt` (prompt.py) to a `Reply` (reply.py); `Script` (models.py) is the usual one. Nothing here imports the product.

Agents (`from tests.mock.agents import AGENTS`; the keys are anthropic, chat, responses and gemini):

    agent = AGENTS[protocol](url, tools=run, proxy=..., ca_file=..., stream=True, session="s1", model=..., system=...)

    url                 the part before /v1; left out, it is the real provider's (`agent.origin`), for use with `proxy`
    tools               `run(call)` gives a str, a `Failure(text)` or an `Image(width, height)`; None declares no tools
    agent.say(text)     adds a user message, steps until the model stops calling tools, returns the last text
    agent.tell(text)    only adds the user message
    agent.step()        one model call, then its tool calls; returns a `Turn` (text, thinking, calls, usage, finished)
    agent.retry()       forgets the last step and sends its request again
    agent.rewind(n)     forgets the last n user messages and all that followed them
    agent.fork()        an independent copy; keywords change it, as in `fork(session="s2", model="other")`
    agent.turns, .texts, .calls, .usage, .history      what it saw; `history` is the protocol's own JSON
    more_tools=[...]    further functions to declare, each with `name`, `description` and `parameters`
    fields={...}        added to every request's body
    on_text=callable    is given each text delta as it arrives

A failed call raises one of `API_ERRORS` (`status_of(error)` reads its HTTP status) and leaves the history as it was.
"""

from tests.mock.exchange import Rules
from tests.mock.models import SUMMARY, Script, deaf, in_turn, summarise
from tests.mock.prompt import Item, Prompt, Usage
from tests.mock.provider import Provider, Rejection
from tests.mock.reply import Call, Reply

__all__ = [
    "SUMMARY",
    "Call",
    "Item",
    "Prompt",
    "Provider",
    "Rejection",
    "Reply",
    "Rules",
    "Script",
    "Usage",
    "deaf",
    "in_turn",
    "summarise",
]
