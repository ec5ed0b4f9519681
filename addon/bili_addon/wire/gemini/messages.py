"""Reading and editing Gemini's requests."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from bili_addon.fold.history import Json, Kind, Media, Part
from bili_addon.fold.view import Tool
from bili_addon.wire.base import KEPT_BY_PROVIDER, SEVERAL_CHOICES, Side, Wire
from bili_addon.wire.gemini import replies
from bili_addon.wire.gemini.stream import GeminiSplicer
from bili_addon.wire.media import ENCRYPTED, Tariff, is_remote, media
from bili_addon.wire.parts import NO_SIGNATURE, call_part, declarations, opaque, user_part, without

_TOKEN = "continuationToken"
_ANSWER_SETTINGS = (
    "responseMimeType",
    "responseSchema",
    "responseJsonSchema",
    "responseFormat",
    "responseModalities",
    "stopSequences",
)
_TARIFF = Tariff(patch=1, largest_image=1120, page=1000)  # an image costs the same at any size


class Gemini(Wire):
    """Gemini's generateContent."""

    name = "google"
    paths = re.compile(r":(streamGenerateContent|generateContent|countTokens)$")
    history_key = "contents"
    limit_keys = ("maxOutputTokens", "max_output_tokens")
    reserves_output = False
    gives_call_ids = False
    reply = staticmethod(replies.read)
    merged = staticmethod(replies.merged)
    splicer = GeminiSplicer

    def inner(self, envelope: Json) -> Json:
        request: Json = envelope.get("request") or _get(envelope, "generateContentRequest") or envelope
        return request

    def model(self, envelope: Json, url: str) -> str:
        return super().model(self.inner(envelope) | envelope, url).removeprefix("models/")

    def unfinished(self, body: Any) -> tuple[str, list[Json]]:
        chunks = replies.chunks_of(body)
        for place in reversed(range(len(chunks))):
            if token := replies.candidate(chunks[place]).get(_TOKEN):
                parts = [part for chunk in chunks[: place + 1] for part in replies.parts_in(chunk)]
                return token, [replies.with_parts({"candidates": [{"index": 0}]}, parts)]
        return "", []

    def joined(self, begun: list[Json], body: Any) -> Any:
        return begun + replies.chunks_of(body)

    def limit_holder(self, envelope: Json) -> Json:
        return _get(self.inner(envelope), "generationConfig") or {}

    def obstacle(self, envelope: Json) -> str:
        if _get(self.inner(envelope), "cachedContent"):
            return KEPT_BY_PROVIDER
        if _get(self._calling(envelope), "streamFunctionCallArguments"):
            return "it asks for calls in pieces"
        return SEVERAL_CHOICES if (_get(self.limit_holder(envelope), "candidateCount") or 1) > 1 else ""

    def forces_a_tool(self, envelope: Json) -> bool:
        calling = self._calling(envelope)
        return str(calling.get("mode") or "").upper() in ("ANY", "NONE") or bool(_get(calling, "allowedFunctionNames"))

    def forced_tools(self, envelope: Json) -> list[str]:
        calling = self._calling(envelope)
        return list(_get(calling, "allowedFunctionNames") or []) if str(calling.get("mode")).upper() == "ANY" else []

    def one_use_token(self, envelope: Json) -> str:
        return str(self.inner(envelope).get(_TOKEN) or "")

    def drop_token(self, envelope: Json) -> None:
        del self.inner(envelope)[_TOKEN]

    def free_answer(self, envelope: Json) -> None:
        settings, calling = self.limit_holder(envelope), self._calling(envelope)
        for name in _ANSWER_SETTINGS:
            settings.pop(_key(settings, name), None)
        calling.pop(_key(calling, "allowedFunctionNames"), None)
        if str(calling.get("mode")).upper() == "NONE":
            calling["mode"] = "AUTO"

    def refusal(self, message: str) -> Json:
        return {"error": {"code": 400, "message": message, "status": "FAILED_PRECONDITION"}}

    def forbid_tools(self, envelope: Json) -> None:
        request = self.inner(envelope)
        config = _get(request, "toolConfig") or {}
        request[_key(request, "toolConfig")] = config | {_key(config, "functionCallingConfig"): {"mode": "NONE"}}

    def side(self, message: Json) -> Side:
        return Side.MODEL if message.get("role") == "model" else Side.USER

    def read(self, message: Json) -> Iterator[tuple[int, Part]]:
        if not isinstance(message["parts"], list):
            raise TypeError("parts must be a list")
        for place, part in enumerate(message["parts"]):
            if call := _get(part, "functionCall"):
                yield place, call_part(call.get("id") or call["name"], call["name"], call.get("args"))
            elif response := _get(part, "functionResponse"):
                yield place, _result(response)
            elif part.get("thought"):
                yield place, Part(Kind.THINKING, part.get("text") or "")
            elif "text" in part and message.get("role") != "model":
                yield place, user_part(part["text"])
            elif found := _media(part):
                yield place, Part(Kind.PROSE if message.get("role") == "model" else Kind.SAID, media=(found,))
            elif part.get("text", "").strip():
                yield place, Part(Kind.PROSE, part["text"])
            elif unknown := without(part, "text", "thought", _key(part, "thoughtSignature")):
                yield place, opaque(unknown)

    def replace(self, message: Json, place: int, part: Part, text: str) -> None:
        native = message["parts"][place]
        if part.kind is Kind.CALL:
            _get(native, "functionCall")["args"] = json.loads(text)
        elif part.kind is Kind.RESULT:
            _get(native, "functionResponse")["response"] = {"output": text}
            _get(native, "functionResponse").pop("parts", None)
        else:
            message["parts"][place] = {"text": text}

    def without_thinking(self, messages: list[Json]) -> list[Json]:
        for part in _having("thoughtSignature", messages):
            del part[_key(part, "thoughtSignature")]
            if not part or _get(part, "functionCall"):
                part["thoughtSignature"] = NO_SIGNATURE
        # Only the current turn must be signed, but a fold takes away the user's messages that ended older ones.
        for part in _having("functionCall", messages)[:1]:
            part["thoughtSignature"] = NO_SIGNATURE
        return messages

    def add_request(self, messages: list[Json], text: str) -> None:
        if self.side(messages[-1]) is Side.MODEL or _having("functionResponse", messages[-1:]):
            messages.append({"role": "user", "parts": []})
        messages[-1]["parts"].append({"text": text})

    def with_answers(
        self, reply: list[Json], answers: Sequence[Part], following: list[Json], echo: list[Json]
    ) -> list[Json]:
        """Without ids, responses are matched to calls by order; and clients make up ids that the calls must echo."""
        ours, names = list(answers), {answer.tool for answer in answers}
        echoed = [_get(part, "functionCall") for part in _having("functionCall", echo)]
        theirs = following[:1] if echoed else []
        responses = _having("functionResponse", theirs)
        parts = []
        for call in (_get(part, "functionCall") for part in _having("functionCall", reply)):
            if call["name"] in names:
                parts.append(_answer(ours.pop(0), call))
            elif echoed and responses:
                call.pop("id", None)
                call |= {key: value for key, value in echoed.pop(0).items() if key == "id"}
                parts.append(responses.pop(0))
        if not answers:
            return following
        others = [part for message in theirs for part in message["parts"] if not _get(part, "functionResponse")]
        return [{"role": "user", "parts": parts + responses + others}, *following[len(theirs) :]]

    def instructions(self, envelope: Json) -> str:
        instruction = _get(self.inner(envelope), "systemInstruction") or {}
        return "".join(part.get("text", "") for part in instruction.get("parts", []))

    def tools(self, definitions: list[Json]) -> dict[str, Json]:
        return {tool["name"]: tool for group in definitions for tool in _get(group, "functionDeclarations") or []}

    def plain_functions(self, definitions: list[Json]) -> dict[str, Json]:
        return self.tools(definitions)

    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool], match_strict: bool = False) -> list[Json]:
        # An object with no properties is refused.
        ours = [
            tool if tool["parameters"]["properties"] else without(tool, "parameters") for tool in declarations(tools)
        ]
        place, group = next((n, group) for n, group in enumerate(definitions) if _get(group, "functionDeclarations"))
        key = _key(group, "functionDeclarations")
        return [*definitions[:place], group | {key: group[key] + ours}, *definitions[place + 1 :]]

    def _calling(self, envelope: Json) -> Json:
        return _get(_get(self.inner(envelope), "toolConfig") or {}, "functionCallingConfig") or {}


def _key(holder: Json, name: str) -> str:
    """The spelling of a key that this object uses. The API takes camelCase and snake_case alike."""
    snake = _snake_case(name)
    return snake if snake in holder else name


def _get(holder: Json, name: str) -> Any:
    """The value of a key, in either spelling."""
    return holder.get(_key(holder, name))


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), name)


def _having(name: str, messages: list[Json]) -> list[Json]:
    """The parts of these messages that have this key."""
    return [part for message in messages for part in message["parts"] if _get(part, name)]


def _media(part: Json) -> Media | None:
    """The medium in a part, if it holds one."""
    if held := _get(part, "inlineData") or _get(part, "fileData"):
        return media(_get(held, "mimeType") or "image", held.get("data") or _get(held, "fileUri"), _TARIFF)
    return None


def _result(response: Json) -> Part:
    """A function's response as a result. One that holds a single text is read as that text."""
    value = response.get("response") or {}
    fields = [item for key, item in value.items() if (key, item) != ("name", response["name"])]
    text = fields[0] if len(fields) == 1 and isinstance(fields[0], str) else json.dumps(value, ensure_ascii=False)
    found = tuple(filter(None, map(_media, response.get("parts") or [])))
    return Part(Kind.RESULT, text, str(response.get("id") or response["name"]), failed="error" in value, media=found)


def _answer(answer: Part, call: Json) -> Json:
    """One of our answers as the response to this call."""
    response: Json = {key: call[key] for key in ("id", "name") if key in call}
    response["response"] = {"error" if answer.failed else "output": answer.text}
    if shown := [item for item in answer.media if item.mime != ENCRYPTED]:
        response["parts"] = [
            {"fileData": {"mimeType": item.mime, "fileUri": item.data}}
            if is_remote(item)
            else {"inlineData": {"mimeType": item.mime, "data": item.data}}
            for item in shown
        ]
    return {"functionResponse": response}
