"""Gemini, bare or in the envelope of Code Assist."""

import json
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import cache
from typing import Any

from bili_addon.fold.history import Json, Kind, Media, Part, user_part
from bili_addon.fold.view import Tool
from bili_addon.wire.base import Reply, Side, Splicer, Usage, Wire, call_part, opaque, paragraph_break
from bili_addon.wire.media import is_remote, media
from bili_addon.wire.sse import Event, frame

_NO_SIGNATURE = "skip_thought_signature_validator"  # Google's own placeholder
_PATCH, _IMAGE_TOKENS = 1, 1120  # the same for any size


class Gemini(Wire):
    name = "google"
    paths = re.compile(r":(streamGenerateContent|generateContent|countTokens)$")
    history_key = "contents"
    limit_keys = ("maxOutputTokens", "max_output_tokens")
    reserves_output = False
    gives_call_ids = False

    def inner(self, envelope: Json) -> Json:
        request: Json = envelope.get("request") or envelope.get("generateContentRequest") or envelope
        return request

    def model(self, envelope: Json, url: str) -> str:
        return super().model(self.inner(envelope) | envelope, url).removeprefix("models/")

    def limit_holder(self, envelope: Json) -> Json:
        return _get(self.inner(envelope), "generationConfig") or {}

    def obstacle(self, envelope: Json) -> str:
        if _get(self.inner(envelope), "cachedContent"):
            return "the history is kept on the provider's server"
        if _get(self._calling(envelope), "streamFunctionCallArguments"):
            return "it asks for calls in pieces"
        return (
            "several choices were asked for" if (_get(self.limit_holder(envelope), "candidateCount") or 1) > 1 else ""
        )

    def forces_a_tool(self, envelope: Json) -> bool:
        return self._calling(envelope).get("mode", "AUTO").upper() in ("ANY", "NONE")

    def forbid_tools(self, envelope: Json) -> None:
        request = self.inner(envelope)
        request[_key(request, "toolConfig")] = {"functionCallingConfig": {"mode": "NONE"}}

    def side(self, message: Json) -> Side:
        return Side.MODEL if message.get("role") == "model" else Side.USER

    def read(self, message: Json) -> Iterator[tuple[int, Part]]:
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
            elif part.keys() - {"text", _key(part, "thoughtSignature")}:
                yield place, opaque({key: part[key] for key in part if key != _key(part, "thoughtSignature")})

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
        for part in (part for message in messages for part in message["parts"]):
            if part.pop(_key(part, "thoughtSignature"), None) and _get(part, "functionCall"):
                part["thoughtSignature"] = _NO_SIGNATURE
        return messages

    def add_request(self, messages: list[Json], text: str) -> None:
        if any(_get(part, "functionResponse") for part in messages[-1]["parts"]):
            messages.append({"role": "user", "parts": []})
        messages[-1]["parts"].append({"text": text})

    def with_answers(
        self, reply: list[Json], answers: Sequence[Part], following: list[Json], echo: list[Json]
    ) -> list[Json]:
        """Without ids, responses are matched to calls by order; and clients make up ids that the calls must echo."""
        ours, names = list(answers), {answer.tool for answer in answers}
        echoed = [call for message in echo for part in message["parts"] if (call := _get(part, "functionCall"))]
        theirs = following.pop(0)["parts"] if echoed and following else []
        responses = [part for part in theirs if _get(part, "functionResponse")]
        parts = []
        for call in filter(None, (_get(part, "functionCall") for part in reply[0]["parts"])):
            if call["name"] in names:
                parts.append(_answer(ours.pop(0), call))
            elif responses:
                call |= {key: value for key, value in echoed.pop(0).items() if key == "id"}
                parts.append(responses.pop(0))
        others = [part for part in theirs if not _get(part, "functionResponse")]
        return [{"role": "user", "parts": parts + responses + others}, *following]

    def instructions(self, envelope: Json) -> str:
        instruction = _get(self.inner(envelope), "systemInstruction") or {}
        return "".join(part.get("text", "") for part in instruction.get("parts", []))

    def tools(self, definitions: list[Json]) -> dict[str, Json]:
        return {tool["name"]: tool for group in definitions for tool in _get(group, "functionDeclarations") or []}

    def add_tools(self, definitions: list[Json], tools: Mapping[str, Tool]) -> list[Json]:
        # An object with no properties is refused.
        ours = [
            {"name": n, "description": t.description}
            | ({"parameters": t.parameters} if t.parameters["properties"] else {})
            for n, t in tools.items()
        ]
        place, group = next((n, group) for n, group in enumerate(definitions) if _get(group, "functionDeclarations"))
        key = _key(group, "functionDeclarations")
        return [*definitions[:place], group | {key: group[key] + ours}, *definitions[place + 1 :]]

    def reply(self, body: Any) -> Reply:
        chunks = _chunks(body)
        parts: list[Json] = []
        for part in (part for chunk in chunks for part in _parts(chunk)):
            if parts and part.keys() == parts[-1].keys() and part.keys() - {"thought"} == {"text"}:
                parts[-1] = part | {"text": parts[-1]["text"] + part["text"]}
            elif part != {"text": ""}:
                parts.append(part)
        usage = next(filter(None, (_usage(_unwrapped(chunk)) for chunk in reversed(chunks))), None)
        cut_off = any(_candidate(chunk).get("finishReason") not in (None, "STOP") for chunk in chunks)
        return Reply([{"role": "model", "parts": parts}] if parts else [], usage, cut_off)

    def merged(self, bodies: list[Any], ours: Collection[str]) -> Any:
        parts = [part for body in bodies for message in self.reply(body).messages for part in message["parts"]]
        last = _with_parts(_chunks(bodies[-1])[-1], [part for part in parts if not _is_ours(part, ours)])
        return [last] if isinstance(bodies[-1], list) else last

    def splicer(self, ours: Collection[str]) -> Splicer:
        return GeminiSplicer(ours)

    def _calling(self, envelope: Json) -> Json:
        return _get(_get(self.inner(envelope), "toolConfig") or {}, "functionCallingConfig") or {}


class GeminiSplicer(Splicer):
    _said = ""

    def begin_round(self) -> None:
        super().begin_round()
        self._chunks: list[Json] = []
        self._lead = paragraph_break(self._said)

    def feed(self, event: Event) -> bytes:
        data = event.data
        if not data:
            return event.raw if event.payload else b""  # a comment breaks Google's parsers
        if "error" in data:
            self.error, self.closed = data, True
            self.held.append(event)
            return b""
        self._chunks.append(data)
        blocked = _unwrapped(data).get("promptFeedback", {}).get("blockReason")
        self.finished |= bool(_candidate(data).get("finishReason") or blocked)
        shown = [self._spaced(part) for part in _parts(data) if not _is_ours(part, self.ours)]
        self.hid |= len(shown) < len(_parts(data))
        if not self.hid:
            self.held += [event] * self.finished
            return b"" if self.finished else event.raw
        if self.finished:
            self.held.append(Event(b"", b"", _with_parts(data, shown)))
            if not any(_is_ours(part, self.ours) for chunk in self._chunks for part in _parts(chunk)):
                return b""
            self.held[-1].data = _with_parts(data, [{"text": ""}])
        chunk = _with_parts(data, shown)
        _candidate(chunk).pop("finishReason", None)
        return frame(chunk) if shown else b""

    def body(self) -> Json:
        return {"chunks": self._chunks}

    def ending(self) -> bytes:
        return b"".join(event.raw or frame(event.data) for event in self.held)

    def failure(self, error: Json) -> bytes:
        return frame({"error": {"code": 503, "status": "UNAVAILABLE"} | error})

    def keep_alive(self) -> bytes:
        return b"\n"

    def _spaced(self, part: Json) -> Json:
        if not part.get("text") or part.get("thought"):
            return part
        self._said, lead, self._lead = part["text"], self._lead, ""
        return part | {"text": lead + part["text"]}


def _key(holder: Json, name: str) -> str:
    """The API takes camelCase and snake_case alike."""
    snake = _snake_case(name)
    return snake if snake in holder else name


def _get(holder: Json, name: str) -> Any:
    return holder.get(_key(holder, name))


@cache
def _snake_case(name: str) -> str:
    return re.sub("[A-Z]", lambda letter: "_" + letter[0].lower(), name)


def _chunks(body: Any) -> list[Json]:
    chunks: list[Json] = body if isinstance(body, list) else body.get("chunks", [body])
    return chunks


def _unwrapped(chunk: Json) -> Json:
    response: Json = chunk.get("response", chunk)
    return response


def _candidate(chunk: Json) -> Json:
    candidates: list[Json] = _unwrapped(chunk).get("candidates") or [{}]
    return candidates[0]


def _parts(chunk: Json) -> list[Json]:
    return (_candidate(chunk).get("content") or {}).get("parts") or []


def _with_parts(chunk: Json, parts: list[Json]) -> Json:
    if not _candidate(chunk):
        return chunk
    response = _unwrapped(chunk) | {"candidates": [_candidate(chunk) | {"content": {"role": "model", "parts": parts}}]}
    return chunk | {"response": response} if "response" in chunk else response


def _is_ours(part: Json, ours: Collection[str]) -> bool:
    return part.get("functionCall", {}).get("name") in ours


def _media(part: Json) -> Media | None:
    if held := _get(part, "inlineData") or _get(part, "fileData"):
        return media(
            _get(held, "mimeType") or "image", held.get("data") or _get(held, "fileUri"), _PATCH, _IMAGE_TOKENS
        )
    return None


def _result(response: Json) -> Part:
    value = response.get("response") or {}
    fields = [item for key, item in value.items() if (key, item) != ("name", response["name"])]
    text = fields[0] if len(fields) == 1 and isinstance(fields[0], str) else json.dumps(value, ensure_ascii=False)
    found = tuple(filter(None, map(_media, response.get("parts") or [])))
    return Part(Kind.RESULT, text, response.get("id") or response["name"], failed="error" in value, media=found)


def _answer(answer: Part, call: Json) -> Json:
    response: Json = {key: call[key] for key in ("id", "name") if key in call}
    response["response"] = {"error" if answer.failed else "output": answer.text}
    if answer.media:
        response["parts"] = [
            {"fileData": {"mimeType": item.mime, "fileUri": item.data}}
            if is_remote(item)
            else {"inlineData": {"mimeType": item.mime, "data": item.data}}
            for item in answer.media
        ]
    return {"functionResponse": response}


def _usage(response: Json) -> Usage | None:
    usage = response.get("usageMetadata") or {}
    if not (prompt := usage.get("promptTokenCount")):
        return None
    cached = usage.get("cachedContentTokenCount", 0)
    return Usage(
        prompt - cached, cached, output=usage.get("candidatesTokenCount", 0) + usage.get("thoughtsTokenCount", 0)
    )
