"""Gemini's generateContent, also at Vertex's paths and in the Code Assist envelope."""

import base64
import hashlib
import re
from itertools import groupby

from tests.mock.content import canonical, media, opaque, remembered, result
from tests.mock.exchange import Event, Exchange, Refusal, dumps, require, require_unique
from tests.mock.prompt import Item, count_tokens, digest
from tests.mock.signatures import Seal, unseal

ROLES = {"user": "user", "model": "assistant"}
FINISH_REASONS = {"max_tokens": "MAX_TOKENS", "refusal": "SAFETY", "continuation": "CONTINUATION"}
STATUSES = {400: "INVALID_ARGUMENT", 401: "UNAUTHENTICATED", 429: "RESOURCE_EXHAUSTED", 500: "INTERNAL"}
PLACEHOLDER = "skip_thought_signature_validator"
IMAGE_TOKENS = 1120


def camel(value):
    """The API takes its keys in either spelling."""
    return {re.sub(r"_([a-z])", lambda found: found[1].upper(), key): inner for key, inner in value.items()}


def read_part(role, part):
    part = camel(part)
    signature = part.get("thoughtSignature") or ""
    match part:
        case {"functionCall": call}:
            return [Item(role, "call", canonical(call.get("args", {})), call["name"], call.get("id", ""), signature)]
        case {"functionResponse": answer}:
            response = answer["response"]
            require(isinstance(response, dict), "function_response.response must be an object.")
            values = list(response.values())
            text = values[0] if len(values) == 1 and isinstance(values[0], str) else canonical(response)
            parts = [item for inner in answer.get("parts", []) for item in read_part("tool", inner)]
            require(all(item.kind in ("image", "document", "other") for item in parts), "parts: only media is allowed")
            fields = {"name": answer["name"], "call_id": answer.get("id", ""), "failed": "error" in response}
            return result([Item("tool", "text", text), *parts], **fields)
        case {"text": text}:
            return [Item(role, "thinking" if part.get("thought") else "text", text, signature=signature)]
        case {"inlineData": blob}:
            return [media(role, blob["data"], lambda width, height: IMAGE_TOKENS)]
    require(part.keys() - {"thought", "thoughtSignature"}, "parts: required oneof field 'data' must have one field")
    return [opaque(role, "other", part)]


@remembered
def read_content(content):
    require(content.get("role", "user") in ROLES, "Please use a valid role: user, model.")
    require(content["parts"], "contents.parts must not be empty.")
    return [item for part in content["parts"] for item in read_part(ROLES[content.get("role", "user")], part)]


@remembered
def read_tools(tools):
    for tool in map(camel, tools):
        for declaration in tool.get("functionDeclarations", []):
            unknown = '"additionalProperties":' in dumps(declaration.get("parameters"))
            require(not unknown, 'Unknown name "additionalProperties" in function_declarations.parameters')
            yield opaque("system", "tools", declaration, name=declaration["name"])
        if "functionDeclarations" not in tool:
            yield opaque("system", "tools", tool)


def check_pairs(turns):
    calls = []
    for turn in [*turns, []]:
        results = [(item.name, item.call_id) for item in turn if item.kind == "result"]
        if len(results) != len(calls):
            raise Refusal(
                "Please ensure that the number of function response parts is equal to the number of function call "
                "parts of the function call turn."
            )
        if sorted(results) != sorted(calls):
            raise Refusal(f"Function responses {results} do not echo the names and ids of the calls {calls}.")
        calls = [(item.name, item.call_id) for item in turn if item.kind == "call"]


def check_signatures(turns, required):
    """Any signature must be sound. Since the user last spoke, each step's first call must have one."""
    for turn in reversed(turns):
        for item in turn:
            if item.signature not in ("", PLACEHOLDER):
                seal = unseal(item.signature)
                require(seal and seal.subject in (0, digest(item.name)), "Corrupted thought signature.")
        required = required and not all(item.role == "user" for item in turn)
        first = next((item for item in turn if item.kind == "call"), None)
        if required and first and not first.signature:
            raise Refusal(f"Function call is missing a thought_signature in functionCall parts: {first.name}")


class Gemini(Exchange):
    protocol = "gemini"
    paths = re.compile(
        r"(/models/(?P<model>[^/:]+)|(?P<assist>/v1internal)):"
        r"(generateContent|(?P<stream>streamGenerateContent)|(?P<count>countTokens))$"
    )

    @property
    def model(self):
        return (self.route["model"] or self.body.get("model") or self.body["request"]["model"]).removeprefix("models/")

    @property
    def streamed(self):
        return bool(self.route["stream"])

    @property
    def content_type(self):
        return super().content_type if self.url.query.get("alt") == "sse" else "application/json"

    def read(self):
        outer = camel(self.body)
        self.request = camel(outer["request"] if self.route["assist"] else outer.get("generateContentRequest", outer))
        definitions = list(read_tools(self.request.get("tools") or []))
        instructions = (self.request.get("systemInstruction") or {}).get("parts", [])
        # The SDKs record a streamed reply as one content a chunk, and the API reads those as one turn.
        self.turns = []
        for role, contents in groupby(self.request["contents"], lambda content: content.get("role")):
            turns = [read_content(content) for content in contents]
            self.turns += [[item for turn in turns for item in turn]] if role == "model" else turns
        items = [Item("system", "text", part["text"]) for part in instructions]
        items += [item for turn in self.turns for item in turn]
        return [tool.name for tool in definitions if tool.name], definitions, items

    def check(self, prompt):
        require(self.turns, "contents is not specified")
        require_unique(prompt.tools, "Function declarations")
        if self.request.get("cachedContent"):
            own = prompt.definitions or self.request.get("systemInstruction")
            require(not own, "CachedContent can not be used with a request setting system_instruction or tools.")
        if self.counting:
            return
        require(self.turns[-1][0].role != "assistant", "Requests ending with a model turn are not supported.")
        # Gemini CLI's loop check does open with a model turn that has text before its call.
        opens_with_call = self.turns[0][0].kind == "call"
        require(not opens_with_call, "A function call turn must come after a user turn or a function response turn.")
        check_pairs(self.turns)
        if token := self.request.get("continuationToken"):
            resumes_this = base64.urlsafe_b64decode(token).startswith(self.token())
            require(resumes_this, "The continuation token is for another request.")
        if self.rules.signatures:
            check_signatures(self.turns, required=not re.match(r"gemini-[12]\b", self.model))

    def token(self):
        """Its first bytes are spelled differently in the two alphabets of base64."""
        return b"\xfb\xff" + hashlib.sha256(dumps(self.request["contents"]).encode()).digest()

    def count(self, prompt):
        return {"totalTokens": prompt.tokens}

    def answer(self, prompt, reply):
        thoughts = count_tokens(reply.thinking)
        self.usage = {
            "promptTokenCount": prompt.usage.input,
            "cachedContentTokenCount": prompt.usage.cached,
            "candidatesTokenCount": prompt.usage.output - thoughts,
            "thoughtsTokenCount": thoughts,
            "totalTokenCount": prompt.usage.input + prompt.usage.output,
        }
        if found := reply.searches * prompt.usage.input // (reply.searches + 1):  # reported apart from the prompt
            self.usage |= {"toolUsePromptTokenCount": found, "promptTokenCount": prompt.usage.input - found}
            self.usage["cachedContentTokenCount"] -= found
        parts = [{"text": reply.thinking, "thought": True}] if reply.thinking else []
        parts += [{"text": reply.text}] if reply.text else []
        if parts and not reply.calls:
            parts[-1]["thoughtSignature"] = str(Seal(self.serial))
        return self.chunk(parts + self.call_parts(reply), reply)

    def call_parts(self, reply):
        # Calls come whole or not at all.
        calls = reply.calls[:-1] if reply.stop == "max_tokens" else reply.calls
        parts = [{"functionCall": {"id": call.id, "name": call.name, "args": call.parsed}} for call in calls]
        if parts:
            parts[0]["thoughtSignature"] = str(Seal(self.serial, digest(calls[0].name)))
        return parts

    def chunk(self, parts, finished=None):
        candidate = {"content": {"role": "model", "parts": parts}, "index": 0}
        usage = {"promptTokenCount": self.usage["promptTokenCount"]}
        if finished:
            candidate["finishReason"], usage = FINISH_REASONS.get(finished.stop, "STOP"), self.usage
            if finished.stop == "continuation":
                candidate["continuationToken"] = base64.b64encode(self.token() + b"%d" % self.serial).decode()
        response = {"candidates": [candidate], "usageMetadata": usage}
        response |= {"modelVersion": self.model, "responseId": f"response-{self.serial}"}
        return {"response": response, "traceId": f"trace-{self.serial}"} if self.route["assist"] else response

    def events(self, answer, reply):
        yield from (Event(self.chunk([{"text": piece, "thought": True}])) for piece in reply.pieces(reply.thinking))
        yield from (Event(self.chunk([{"text": piece}]), is_text=True) for piece in reply.pieces(reply.text))
        calls = self.call_parts(reply)
        yield from (Event(self.chunk([part])) for part in calls)
        signature = {} if calls else {"thoughtSignature": str(Seal(self.serial))}
        yield Event(self.chunk([{"text": "", **signature}], reply))

    def frames(self, events):
        if self.content_type != "application/json":
            return super().frames(events)
        elements = [("," if at else "[") + dumps(event.data) + "\n" for at, event in enumerate(events)]
        return [*elements[:-1], elements[-1] + "]"]

    def error(self, refusal):
        status = STATUSES.get(refusal.status, "UNAVAILABLE")
        return {"error": {"code": refusal.status, "message": refusal.message, "status": status, **refusal.fields}}
