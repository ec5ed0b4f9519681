"""What is known about clients. Each has a module of its own, which fills in the form in `client.py`.

The other modules apply what all of them say: `sessions` to a request's headers, `calls` to tool calls and `markup` to
messages. A history is read with every client's tools and wordings at once, since the sender cannot always be told, and
a conversation may have been handed from one client to another.
"""

from bili_addon.dialects import calls, markup
from bili_addon.dialects.client import Client
from bili_addon.dialects.registry import CLIENTS, named
from bili_addon.dialects.sessions import Identity, identify
from bili_addon.dialects.titles import title_of
from bili_addon.fold.dialect import Dialect

__all__ = ["ANY_CLIENT", "CLIENTS", "Client", "Identity", "identify", "named", "title_of"]


class _AnyClient:
    action_of = staticmethod(calls.action_of)
    task_change = staticmethod(calls.task_change)
    ends_in_a_call = staticmethod(calls.ends_in_a_call)
    own_words = staticmethod(markup.own_words)
    read_message = staticmethod(markup.read_message)
    words_in_result = staticmethod(markup.words_in_result)
    skill_in = staticmethod(markup.skill_in)
    topic_of = staticmethod(markup.topic_of)
    is_passing = staticmethod(markup.is_passing)
    is_placeholder = staticmethod(markup.is_placeholder)
    appendix = staticmethod(markup.appendix)


ANY_CLIENT: Dialect = _AnyClient()
