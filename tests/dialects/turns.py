"""Histories for tests of what is read from them, written as Chat Completions messages."""

import itertools
import json

from bili_addon.wire import WIRES
from bili_addon.wire.request import Request

TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]
_numbers = itertools.count()


def history(*messages, tools=TOOLS):
    """A list stands for several messages."""
    flat = [message for each in messages for message in (each if isinstance(each, list) else [each])]
    body = {"model": "m", "messages": flat} | ({"tools": tools} if tools else {})
    return Request(WIRES["openai"], json.dumps(body).encode()).history


def user(*blocks, **fields):
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    return {"role": "user", "content": content, **fields}


def model(text):
    return {"role": "assistant", "content": text}


def ran(tool, result, **arguments):
    call_id = f"call_{next(_numbers)}"
    call = {"id": call_id, "type": "function", "function": {"name": tool, "arguments": json.dumps(arguments)}}
    return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": call_id, "content": result}]


def image(data="AAAA"):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}
