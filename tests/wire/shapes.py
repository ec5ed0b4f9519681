"""The ways in which real clients' requests differ from an SDK's plain one. A shape edits a request on its way out."""

import gzip
import json
import secrets
import zlib
from dataclasses import dataclass, field

import brotli
import httpx2
import zstandard

from tests.mock.content import without
from tests.mock.gemini import PLACEHOLDER
from tests.mock.responses import LITE_HEADER, PASSTHROUGH
from tests.wire.samples import MARK, PDF, SCHEMA, history, text

HOUR_MARK = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}
ENCODERS = {"gzip": gzip.compress, "zstd": zstandard.compress, "br": brotli.compress, "deflate": zlib.compress}
HTTP = httpx2.Client(trust_env=False, timeout=60, limits=httpx2.Limits(max_keepalive_connections=0))
UNKNOWN = {"x_vendor": {"thread": [1, None, "é"]}}


@dataclass
class Outgoing:
    url: str
    headers: httpx2.Headers
    body: dict
    style: dict = field(default_factory=lambda: {"separators": (",", ":"), "ensure_ascii": False})
    as_the_sdk_expects: object = None  # a function of the reply's bytes
    content_type: str = ""  # that the SDK is told the reply has

    @property
    def raw(self):
        return json.dumps(self.body, **self.style).encode(errors="backslashreplace")

    def having(self, role):
        return [message for message in history(self.body) if message.get("role") == role]

    def send(self):
        encode = ENCODERS.get(self.headers.get("content-encoding"), bytes)
        return HTTP.post(self.url, headers=self.headers, content=encode(self.raw))


class Reshaping(httpx2.BaseTransport):
    def __init__(self, shapes):
        self.shapes, self.sent = list(shapes), []

    def handle_request(self, request):
        out = Outgoing(str(request.url), request.headers.copy(), json.loads(request.read()))
        del out.headers["content-length"]
        for shape in self.shapes:
            shape(out)
        self.sent.append(out)
        reply = out.send()
        content = (out.as_the_sdk_expects or bytes)(reply.content)
        headers = without(reply.headers, "content-length")
        headers |= {"content-type": out.content_type} if out.content_type else {}
        return httpx2.Response(reply.status_code, headers=headers, content=content)


def encoded(name):
    return lambda out: out.headers.update({"content-encoding": name})


def with_fields(**fields):
    return lambda out: out.body.update(fields)


def with_tools(*tools):
    return lambda out: out.body["tools"].extend(tools)


def at_path(old, new, without_model=False):
    def shape(out):
        out.url = out.url.replace(old, new.format(**out.body))
        out.body = without(out.body, "model") if without_model else out.body

    return shape


def pretty(out):
    out.style = {"indent": "\t", "separators": (" ,", " : ")}


def decoys(out):
    key = next(key for key in out.body if out.body[key] is history(out.body))
    out.body = {
        "metadata": {f"decoy{n}": {key: [{"role": "user", "content": "x"}][: n % 2]} for n in range(6)}
    } | out.body


def unknown_fields(out):
    out.url += ("&" if "?" in out.url else "?") + "x-vendor=a%2Fb"
    out.headers["x-vendor"] = "1"
    out.body |= UNKNOWN | {"thread": {"id": 1}} if "/v1/messages" not in out.url else UNKNOWN
    first = out.having("user")[0]
    (first["content"][0] if "/v1/messages" in out.url else first).update(UNKNOWN)


def claude_code(out):
    body, messages = out.body, out.body["messages"]
    billing = text(f"x-anthropic-billing-header: cch={secrets.token_hex(3)};")
    body["system"] = [
        billing,
        text("Be useful.") | {"cache_control": {"type": "ephemeral", "scope": "global"}},
        *body["system"],
    ]
    body |= {"model": "claude-opus-5-6", "context_management": {"edits": [{"type": "clear_thinking", "keep": "all"}]}}
    for message in out.having("user"):
        blocks = message["content"]
        blocks.reverse()
        if blocks[0].keys() == {"type", "text"}:
            message["content"] = blocks[0]["text"]
    messages.insert(1, {"role": "system", "content": "The folder is /src.", "output_config": {"effort": "medium"}})
    out.url += "?beta=true"


def pi(out):
    effort = {"role": "system", "content": [], "output_config": {"effort": "medium"}}
    out.body["messages"] = [
        m for message in out.body["messages"] for m in [message, effort][: 1 + (message["role"] == "user")]
    ]
    out.body["tools"][-1] |= MARK
    out.body["thread"] = {"type": "create"}
    del out.headers["x-claude-code-session-id"]


def crush(out):
    out.body["tools"][-1] |= MARK
    for message in out.body["messages"][-2:]:
        message["content"][-1] |= MARK


def hourly(*places):
    def shape(out):
        ends = {"system": out.body["system"][-1], "task": out.body["messages"][0]["content"][-1], "request": out.body}
        ends["tail"] = out.body["messages"][-1]["content"][-1]
        for place in places:
            ends[place] |= HOUR_MARK

    return shape


def automatic_mark(out):
    del out.body["messages"][-1]["content"][-1]["cache_control"]
    out.body |= MARK


def marks_in_the_task(out):
    out.body["system"][-1].pop("cache_control")
    blocks = out.body["messages"][0]["content"]
    blocks[:] = [text("The project's rules.") | HOUR_MARK, blocks[0] | MARK, text("Begin.")]


def kimi(out):
    reminder = {"role": "user", "content": "<system-reminder>Mind the plan.</system-reminder>"}
    messages = [without(m, "content") if m["content"] is None else m for m in out.body["messages"]]
    out.body["messages"] = [m for message in messages for m in [message, reminder][: 1 + (message["role"] == "user")]]


def qwen(out):
    messages = out.body["messages"]
    for message in messages:
        message["content"] = message["content"] or "" if message["role"] == "assistant" else [text(message["content"])]
    for marked in (messages[0]["content"][-1], out.body["tools"][-1], messages[-1]["content"][-1]):
        marked |= MARK
    out.body["metadata"] = {"sessionId": out.body.pop("prompt_cache_key")}


def strict_tools(out):
    def close(schema):
        if "items" in schema:
            close(schema["items"])
        if schema["type"] == "object":
            properties = schema.setdefault("properties", {})
            schema |= {"required": list(properties), "additionalProperties": False}
            for inner in properties.values():
                close(inner)

    for tool in out.body["tools"]:
        tool["function"]["strict"] = True
        close(tool["function"]["parameters"])


def date_reminder(out):
    out.having("user")[0]["content"].insert(0, text("<system-reminder>It is Monday.</system-reminder>"))


def copilot_resumed(out):
    for message in out.having("assistant"):
        message.pop("reasoning_content", None)
        for function in (call["function"] for call in message.get("tool_calls", [])):
            function["arguments"] = json.dumps(json.loads(function["arguments"]), separators=(",", ":"))
    for message in out.having("tool"):
        message["__copilotMessageSource"] = {"kind": "tool"}


def anonymous(out):
    del out.body["prompt_cache_key"]


def aider(out):
    files = [
        {"role": "user", "content": f"The files, take {len(out.body['messages'])}."},
        {"role": "assistant", "content": "Ok."},
    ]
    out.body["messages"][-1:-1] = files
    out.body["messages"].append({"role": "system", "content": "Answer with edits."})


def codex(out):
    bash, *others = out.body.pop("tools")
    spaces = {"functions": [{"type": "custom", "name": bash["name"]}, *others[:2]], "planning": others[2:]}
    tools = [{"type": "namespace", "name": name, "tools": tools} for name, tools in spaces.items()]
    for item in out.body["input"]:
        item[PASSTHROUGH] = {"turn_id": "t"}
        if "output" in item:
            item["output"] = [text("Script completed", "input_text"), text(item["output"], "input_text")]
    out.body["input"][:0] = [
        {"type": "additional_tools", "id": "at_1", "role": "developer", "tools": tools},
        {"type": "message", "role": "developer", "content": [text(out.body.pop("instructions"), "input_text")]},
    ]
    out.headers[LITE_HEADER] = "true"


def opencode(out):
    items = [without(item, "id", "status", *["type"] * ("role" in item)) for item in out.body["input"]]
    out.body["input"] = [{"role": "developer", "content": out.body.pop("instructions")}, *items]


def gemini_parts(out):
    return [part for content in out.body["contents"] for part in content["parts"]]


def call_ids(rename):
    def shape(out):
        for part in gemini_parts(out):
            held = part.get("functionCall") or part.get("functionResponse") or {"id": ""}
            held |= rename(held.pop("id"))

    return shape


def replaced_signatures(out):
    for part in gemini_parts(out):
        part |= {"thoughtSignature": PLACEHOLDER} if "thoughtSignature" in part else {}


def snake_case(out):
    names = ("functionCall", "functionResponse", "functionDeclarations", "thoughtSignature", "systemInstruction")
    raw = json.dumps(out.body)
    for name in names:
        raw = raw.replace(f'"{name}":', '"{}":'.format("".join(f"_{c.lower()}" if c.isupper() else c for c in name)))
    out.body = json.loads(raw)


def as_events(chunks):
    return "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()


def code_assist(out):
    origin, _, call = out.url.partition("/v1/models/")
    model, method = call.split(":")
    out.url = f"{origin}/v1internal:{method}"
    request = out.body | {"session_id": out.headers.pop("x-opencode-session-id")}
    out.body = {"model": model, "project": "p", "user_prompt_id": secrets.token_hex(4), "request": request}
    out.as_the_sdk_expects = lambda raw: as_events(
        json.loads(line[5:])["response"] for line in raw.splitlines() if line
    )


def json_array(out):
    out.url = out.url.removesuffix("?alt=sse")
    out.as_the_sdk_expects = lambda raw: as_events(json.loads(raw))


def pdf_in_the_task(out):
    first, url = out.having("user")[0], f"data:application/pdf;base64,{PDF}"
    if "parts" in first:
        first["parts"].append({"inlineData": {"mimeType": "application/pdf", "data": PDF}})
    elif "input" in out.body:
        first["content"] = [text(first["content"], "input_text"), {"type": "input_file", "file_data": url}]
    elif isinstance(first["content"], str):
        first["content"] = [text(first["content"]), {"type": "file", "file": {"file_data": url}}]
    else:
        source = {"type": "base64", "media_type": "application/pdf", "data": PDF}
        first["content"].insert(0, {"type": "document", "source": source})


def declaring(*names):
    def shape(out):
        tools = out.body["tools"][0].get("functionDeclarations") or out.body["tools"]
        tools += [json.loads(json.dumps(tools[0]).replace("bash", name)) for name in names]

    return shape


deferred_tools = with_tools(
    {"type": "web_search_20250305", "name": "web_search"},
    {"name": "deploy", "input_schema": SCHEMA, "defer_loading": True},
)
