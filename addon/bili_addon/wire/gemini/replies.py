"""Gemini's replies, once whole: one chunk, or a list of them."""

from collections.abc import Collection
from itertools import groupby
from typing import Any

from bili_addon.fold.history import Json
from bili_addon.wire.base import Reply, Usage
from bili_addon.wire.parts import NO_SIGNATURE, paragraph_break, tokens, without


def read(body: Json | list[Json]) -> Reply:
    """The reply in a whole body."""
    chunks = chunks_of(body)
    parts: list[Json] = []
    for keys, run in groupby((part for chunk in chunks for part in parts_in(chunk) if part != {"text": ""}), set):
        pieces = list(run)
        is_text = keys - {"thought"} == {"text"}
        parts += [pieces[0] | {"text": "".join(piece["text"] for piece in pieces)}] if is_text else pieces
    usage = next(filter(None, (_usage(unwrapped(chunk)) for chunk in reversed(chunks))), None)
    cut_off = any(candidate(chunk).get("finishReason") not in (None, "STOP") for chunk in chunks)
    has_content = any(any(without(part, "thought", "thoughtSignature").values()) for part in parts)
    model = str(unwrapped(chunks[0]).get("modelVersion") or "") if chunks else ""
    return Reply([{"role": "model", "parts": parts}] if has_content else [], usage, cut_off, model)


def merged(bodies: list[Any], ours: Collection[str]) -> Json | list[Json]:
    """The client's reply: all rounds' texts, and the last round's calls to other tools than `ours`."""
    screen, parts = Screen(ours), []
    for body in bodies:
        screen.begin_round()
        screen.ours = ours if body is bodies[-1] else _called_in(body)
        parts += [part for message in read(body).messages for part in screen.shown(message["parts"])]
    chunks = chunks_of(bodies[-1])
    # Chunks with only usage, or an error, may follow the last candidate.
    last = max((place for place, chunk in enumerate(chunks) if candidate(chunk)), default=0)
    whole = [with_parts(chunks[last], parts), *chunks[last + 1 :]]
    return whole if isinstance(bodies[-1], list) else whole[0]


class Screen:
    """Takes the calls to our tools out of the parts of successive rounds."""

    def __init__(self, ours: Collection[str]) -> None:
        self.ours = ours
        self._said = self._lead = ""
        self.hid_a_call = self._hid_signature = False

    def begin_round(self) -> None:
        """Get ready for the next round's parts."""
        self._lead = paragraph_break(self._said)
        self.hid_a_call = self._hid_signature = False

    def shown(self, parts: list[Json]) -> list[Json]:
        """The parts that the client may see."""
        visible = []
        for part in parts:
            if part.get("functionCall", {}).get("name") in self.ours:
                self.hid_a_call = True
                self._hid_signature |= "thoughtSignature" in part
            elif "functionCall" in part and self._hid_signature:
                # Only the first of parallel calls is signed, and this is the first once a fold has dropped ours.
                visible.append({"thoughtSignature": NO_SIGNATURE} | part)
                self._hid_signature = False
            elif part.get("text") and not part.get("thought"):
                visible.append(part | {"text": self._lead + part["text"]})
                self._said, self._lead = part["text"], ""
            else:
                visible.append(part)
        return visible


def unwrapped(chunk: Json) -> Json:
    """A chunk without Code Assist's envelope."""
    response: Json = chunk.get("response", chunk)
    return response


def candidate(chunk: Json) -> Json:
    """A chunk's first candidate, or an empty object."""
    candidates: list[Json] = unwrapped(chunk).get("candidates") or [{}]
    return candidates[0]


def parts_in(chunk: Json) -> list[Json]:
    """The parts of a chunk's first candidate."""
    return (candidate(chunk).get("content") or {}).get("parts") or []


def with_parts(chunk: Json, parts: list[Json]) -> Json:
    """A copy of a chunk with these parts in place of its own."""
    if not candidate(chunk):
        return chunk
    response = unwrapped(chunk) | {"candidates": [candidate(chunk) | {"content": {"role": "model", "parts": parts}}]}
    return chunk | {"response": response} if "response" in chunk else response


def chunks_of(body: Json | list[Json]) -> list[Json]:
    """A body as a list of chunks."""
    return body if isinstance(body, list) else [body]


def _called_in(body: Json | list[Json]) -> set[str]:
    """The tools that a reply calls."""
    parts = (part for chunk in chunks_of(body) for part in parts_in(chunk))
    return {part["functionCall"].get("name") for part in parts if "functionCall" in part}


def _usage(response: Json) -> Usage | None:
    """The usage that a chunk reports, if it gives the prompt's size."""
    usage = response.get("usageMetadata") or {}
    prompt, cached = tokens(usage, "promptTokenCount"), tokens(usage, "cachedContentTokenCount")
    output = tokens(usage, "candidatesTokenCount") + tokens(usage, "thoughtsTokenCount")
    if not prompt:
        return None
    from_tools = tokens(usage, "toolUsePromptTokenCount")  # what the provider's own tools found: billed, but not kept
    fresh = max(prompt - cached, 0) + from_tools
    return Usage(fresh, cached, output=output, summed=from_tools > 0, context=prompt if from_tools else None)
