"""What is known about clients: their tools, their markup and their session ids."""

from bili_addon.dialects import calls, markup
from bili_addon.fold.dialect import Dialect


class _AnyClient:
    action_of = staticmethod(calls.action_of)
    own_words = staticmethod(markup.own_words)
    as_typed = staticmethod(markup.as_typed)
    is_untagged_injection = staticmethod(markup.is_untagged_injection)
    skill_in = staticmethod(markup.skill_in)
    topic_of = staticmethod(markup.topic_of)
    is_passing = staticmethod(markup.is_passing)
    is_placeholder = staticmethod(markup.is_placeholder)
    appendix = staticmethod(markup.appendix)
    quotes_the_user = staticmethod(markup.quotes_the_user)


ANY_CLIENT: Dialect = _AnyClient()
