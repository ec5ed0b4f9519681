"""Who sent a request, and which session it belongs to."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from hashlib import blake2b

from bili_addon.dialects.client import Client, Sent
from bili_addon.dialects.registry import CLIENTS, named
from bili_addon.fold.history import Json, encode

# These say by their names that they mean a session, whoever sends them. A cache key or a user's id does not.
_SESSION_HEADERS = ("x-session-id", "session-id", "session_id")
_SESSION_FIELDS = (("session_id",), ("metadata", "session_id"), ("metadata", "sessionId"))


@dataclass(frozen=True)
class Identity:
    client: str = ""  # empty for an unknown program
    conversation: str | None = None  # a hash of the session's id, and of the sub-agent's where there is one
    session: str = ""  # the id that the client's resume command takes; a sub-agent has its parent's
    parent: str | None = None  # the conversation that started this sub-agent
    is_subagent: bool = False
    is_aside: bool = False  # the client says that the reply will not join the history
    agent_name: str = ""  # of a sub-agent, for its title


def identify(
    headers: Mapping[str, str], fields: Json, session_header: str, opening_hash: bytes, launched: str | None = None
) -> Identity:
    """What a request says about its sender and its session. `launched` is the client that the lane was started for."""
    sent = Sent(headers, fields)
    client = _sender(sent) or _unrecognisable(launched)
    session = client.session(sent)
    key = sent.header(session_header) or session.key or _declared_key(sent)
    identity = Identity(
        client.name, is_subagent=session.is_subagent, is_aside=session.is_aside, agent_name=session.agent_name
    )
    if not key:
        return identity
    agent, parent = session.agent, None
    if session.parent_key:
        parent = conversation_of(session.parent_key)
    elif session.is_subagent and session.shares_key:
        agent, parent = agent or opening_hash.hex(), conversation_of(key)
    resumable = session.resumable or session.parent_key or session.key
    return replace(identity, conversation=conversation_of(key, agent), session=resumable, parent=parent)


def _sender(sent: Sent) -> Client | None:
    by_other_signs = (client for client in CLIENTS.values() if client.sent_it and client.sent_it(sent))
    return _with_user_agent(sent.header("user-agent")) or next(by_other_signs, None)


@lru_cache(maxsize=64)
def _with_user_agent(user_agent: str) -> Client | None:
    return next((each for each in CLIENTS.values() if each.user_agent and re.match(each.user_agent, user_agent)), None)


def _unrecognisable(launched: str | None) -> Client:
    """The launched client, if it is one whose requests bear no name. Otherwise this is a program that it started."""
    client = named(launched)
    return named(None) if client.user_agent else client


def _declared_key(sent: Sent) -> str:
    keys = (*map(sent.header, _SESSION_HEADERS), *(sent.field(*path) for path in _SESSION_FIELDS))
    return next(filter(None, keys), "")


def conversation_of(key: str, agent: str = "") -> str:
    """The id of the conversation that a session, or one of its sub-agents, is stored as."""
    return blake2b(encode(json.dumps([key, agent])), digest_size=6).hexdigest()
