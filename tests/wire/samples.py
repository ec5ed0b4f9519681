"""Requests and streams with a little of everything, and ways to put them through the wire layer with no server."""

import base64
import io
import json

import PIL.Image
from multidict import CIMultiDict
from yarl import URL

from bili_addon.fold import tools
from bili_addon.fold.prompts import PACKS
from bili_addon.fold.view import View
from bili_addon.wire import wire_for
from bili_addon.wire.base import MISSHAPEN
from bili_addon.wire.request import Request
from bili_addon.wire.sse import Decoder
from tests.mock import Call, Reply, Rules
from tests.mock.cache import PrefixCache
from tests.mock.provider import PROTOCOLS

PATHS = {
    "anthropic": "/v1/messages",
    "chat": "/v1/chat/completions",
    "responses": "/v1/responses",
    "gemini": "/v1beta/models/gemini-3-pro:streamGenerateContent?alt=sse",
}
WIRES = {protocol: wire_for(path) for protocol, path in PATHS.items()}
HEADERS = {"x-api-key": "key", "anthropic-version": "2023-06-01", "content-type": "application/json"}
VIEW = View(PACKS["default"], tools.definitions(PACKS["default"]))
OURS = tools.names_beside(VIEW.tools, ())
MARK = {"cache_control": {"type": "ephemeral"}}
SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
PDF = base64.b64encode(b"%PDF-1.4 \xfb\xff\xfe\xfb\xff" + b"<< /Type /Page >> " * 3).decode()

LOOKING = Reply("Let me look. 日本語 🙂", "Hm.", [Call("search_context", {"query": "é"})])
ACTING = Reply("Found it: ✓", "So.", [Call("bash", {"command": "ls 🙂"})])


def png(width, height):
    PIL.Image.new("1", (width, height)).save(file := io.BytesIO(), "PNG")
    return base64.b64encode(file.getvalue()).decode()


def text(words, kind="text"):
    return {"type": kind, "text": words}


def opening(protocol):
    if protocol == "gemini":
        return [{"role": "user", "parts": [{"text": "The task."}]}]
    return [{"role": "system", "content": "Be brief."}] * (protocol != "anthropic") + [
        {"role": "user", "content": "The task."}
    ]


def turn(protocol, number, output=None):
    """A call and its result. Every third result holds an image."""
    name, arguments = f"call_{number}", {"command": f"step {number} " + "x" * 500}
    output, image = output or f"Résultat {number} ]}},\n" * 40, png(8, 8) if number % 3 == 2 else None
    function = {"name": "bash", "arguments": json.dumps(arguments)}
    if protocol == "anthropic":
        shown = [{"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": image}}]
        call = {"type": "tool_use", "id": name, "name": "bash", "input": arguments}
        result = {"type": "tool_result", "tool_use_id": name, "content": [text(output), *(shown if image else [])]}
        said = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}, text("On."), call]
        return [{"role": "assistant", "content": said}, {"role": "user", "content": [result]}]
    if protocol == "chat":
        calls = [{"id": name, "type": "function", "function": function}]
        shown = [
            {"role": "user", "content": [{"type": "image_url", "image_url": {"url": f"data:image/png;base64,{image}"}}]}
        ]
        said = {"role": "assistant", "content": "On.", "reasoning_content": "Hm.", "tool_calls": calls}
        return [said, {"role": "tool", "tool_call_id": name, "content": [text(output)]}, *(shown if image else [])]
    if protocol == "responses":
        shown = [{"type": "input_image", "image_url": f"data:image/png;base64,{image}"}] if image else []
        return [
            {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "s"},
            {"type": "message", "role": "assistant", "content": [text("On.", "output_text")]},
            {"type": "function_call", "id": f"fc_{number}r0", "call_id": name, **function},
            {"type": "function_call_output", "call_id": name, "output": [text(output, "input_text"), *shown]},
        ]
    shown = {"parts": [{"inlineData": {"mimeType": "image/png", "data": image}}]} if image else {}
    call = {"functionCall": {"name": "bash", "args": arguments}, "thoughtSignature": "s"}
    result = {"functionResponse": {"name": "bash", "response": {"output": output}, **shown}}
    return [{"role": "model", "parts": [{"text": "On."}, call]}, {"role": "user", "parts": [result]}]


def body_of(protocol, messages):
    function = {"name": "bash", "parameters": SCHEMA}
    if protocol == "gemini":
        return {"contents": messages, "tools": [{"functionDeclarations": [function]}]}
    common = {"model": "claude-opus-5-6", "stream": True}
    if protocol == "anthropic":
        declared = [{"name": "bash", "input_schema": SCHEMA}]
        return common | {
            "max_tokens": 99,
            "system": [text("Be brief.") | MARK],
            "messages": messages,
            "tools": declared,
        }
    if protocol == "chat":
        declared = [{"type": "function", "function": function}]
        return common | {"messages": messages, "tools": declared, "stream_options": {"include_usage": True}}
    return common | {"input": messages, "tools": [{"type": "function", **function}]}


def conversation(protocol, turns=4):
    return body_of(protocol, opening(protocol) + [message for n in range(turns) for message in turn(protocol, n)])


def history(body):
    return next(body[key] for key in ("messages", "input", "contents") if key in body)


def read(protocol, body, earlier=()):
    return Request(WIRES[protocol], body if isinstance(body, bytes) else json.dumps(body).encode(), earlier)


def description(request):
    """All that the rest of the proxy learns from a request."""
    turns = range(len(request.history))
    # A turn that is reused keeps what its first request said about tools.
    told = [
        (span[2:], request.history[n].parts, request.history.messages(n))
        for n, span in enumerate(request.history.spans)
    ]
    return repr((told, [request.history.ref_at(n) for n in turns], request.envelope.raw, request.tools))


def admitted(protocol, raw, serial=1):
    """The mock's reading of a body. Raises `Refusal` where a provider would refuse it."""
    kind = next(kind for kind in PROTOCOLS if kind.protocol == protocol)
    exchange = kind(URL(PATHS[protocol]), CIMultiDict(HEADERS), raw, Rules(signatures=False), serial)
    prompt = exchange.parse()
    exchange.admit(prompt)
    return exchange, prompt


def stream_of(protocol, reply, serial=1):
    """The events of a reply, each as bytes."""
    exchange, prompt = admitted(protocol, json.dumps(conversation(protocol, 0)).encode(), serial)
    reply = exchange.complete(prompt, reply, PrefixCache())
    return [frame.encode() for frame in exchange.frames(list(exchange.events(exchange.answer(prompt, reply), reply)))]


def sse(*events):
    return [f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode() for event in events]


def events_in(data):
    return [event.data or event.payload for event in Decoder().feed(data) if event.payload]


def spliced(protocol, *rounds):
    """What the client is sent, and each round's reply (None if it is misshapen). A round is a list of chunks."""
    wire, sent, replies = WIRES[protocol], [], []
    splicer = wire.splicer(OURS)
    for number, chunks in enumerate(rounds):
        if number:
            splicer.begin_round()
        decoder = Decoder()
        for event in [event for chunk in chunks for event in decoder.feed(chunk)] + decoder.close():
            try:
                sent.append(b"" if splicer.closed else splicer.feed(event))
            except MISSHAPEN:
                sent.append(b"" if splicer.hid else event.raw)
        try:
            replies.append(wire.reply(splicer.body()))
        except MISSHAPEN:
            replies.append(None)
    sent.append(splicer.ending() if splicer.finished or splicer.error else splicer.failure({"message": "cut"}))
    return b"".join(sent), replies
