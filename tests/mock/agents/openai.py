"""Agents on OpenAI's SDK, for Chat Completions and for Responses."""

import json

import httpx2
import openai
from openai.lib.streaming.chat import ChatCompletionStreamState

from tests.mock.agents.agent import KEY, Agent, Image, Turn, present
from tests.mock.prompt import Usage
from tests.mock.reply import Call
from tests.mock.responses import CALLS


def _call(name, text, call_id):
    try:
        return Call(name, json.loads(text), call_id)
    except ValueError:
        return Call(name, text, call_id)


class OpenAIAgent(Agent):
    origin = "https://api.openai.com"

    def connect(self, http):
        return openai.OpenAI(api_key=KEY, base_url=f"{self.url}/v1", http_client=http, max_retries=0)

    def user(self, text):
        return {"role": "user", "content": text}


class ChatAgent(OpenAIAgent):
    model = "gpt-5.5"

    def ask(self):
        tools = [{"type": "function", "function": function} for function in self.declarations("parameters")]
        messages = [{"role": "system", "content": self.system}, *self.history]
        body = present(messages=messages, tools=tools, prompt_cache_key=self.session) | self.fields
        headers = {"User-Agent": "kimi-code-cli/2.11.1"} | self.headers  # one that means its session by the cache key
        request = {"model": self.model, "messages": [], "extra_body": body, "extra_headers": headers}
        if self.stream:
            # This is the assembler behind `completions.stream`, which itself takes only strict tools.
            state = ChatCompletionStreamState()
            with self.sdk.chat.completions.create(**request, stream=True, stream_options={"include_usage": True}) as s:
                for chunk in s:
                    for event in state.handle_chunk(chunk):
                        if event.type == "content.delta" and event.delta:
                            self.on_text(event.delta)
            completion = state.current_completion_snapshot
        else:
            completion = self.sdk.chat.completions.create(**request)
        choice, used = completion.choices[0], completion.usage
        message, calls = choice.message, choice.message.tool_calls or []
        reasoning = present(**{name: getattr(message, name, None) for name in ("reasoning_content", "reasoning")})
        cached = used and used.prompt_tokens_details and used.prompt_tokens_details.cached_tokens
        turn = Turn(
            message.content or "",
            "".join(reasoning.values()),
            [_call(call.function.name, call.function.arguments, call.id) for call in calls],
            used and Usage(used.prompt_tokens, cached or 0, 0, used.completion_tokens),
            choice.finish_reason in ("stop", "tool_calls"),
        )
        kept = {"id": True, "type": True, "function": {"name", "arguments"}}
        calls = present(tool_calls=[call.model_dump(include=kept) for call in calls])
        return turn, [{"role": message.role, "content": message.content or None, **reasoning, **calls}]

    def answers(self, results):
        # A tool message cannot hold an image, so clients send it in a user message after the results.
        images = [{"type": "image_url", "image_url": {"url": r.url}} for _, r in results if isinstance(r, Image)]
        messages = [
            {"role": "tool", "tool_call_id": call.id, "content": "See the image." if isinstance(r, Image) else str(r)}
            for call, r in results
        ]
        return messages + ([self.user(images)] if images else [])


class ResponsesAgent(OpenAIAgent):
    model = "gpt-6.1-sol"

    def ask(self):
        request = {
            "model": self.model,
            "instructions": self.system,
            "store": False,
            "input": [],
            "extra_body": present(
                input=self.history,
                tools=self.declarations("parameters", type="function"),
                prompt_cache_key=self.session,
            )
            | self.fields,
            "extra_headers": self.headers_with("thread-id"),
        }
        response = self._assemble(request) if self.stream else self.sdk.responses.create(**request)
        if response is None:
            return Turn("", "", [], None, finished=False), []
        used, output = response.usage, response.output
        turn = Turn(
            response.output_text,
            "".join(part.text for item in output if item.type == "reasoning" for part in item.summary),
            [_call(item.name, getattr(item, CALLS[item.type]), item.call_id) for item in output if item.type in CALLS],
            Usage(used.input_tokens, used.input_tokens_details.cached_tokens, 0, used.output_tokens),
            response.status == "completed",
        )
        added_by_the_sdk = {"parsed_arguments": True, "content": {"__all__": {"parsed"}}}
        return turn, [item.model_dump(exclude=added_by_the_sdk, exclude_none=True, warnings=False) for item in output]

    def _assemble(self, request):
        """None if the stream ended early."""
        done = []
        with self.sdk.responses.stream(**request) as stream:
            for event in stream:
                if event.type == "response.output_text.delta":
                    self.on_text(event.delta)
                elif event.type == "response.output_item.done":
                    done.append(event.item.id)
                elif event.type in ("response.failed", "error"):
                    error = event if event.type == "error" else event.response.error
                    raise openai.APIError(error.message, httpx2.Request("POST", self.url), body=error.model_dump())
                elif event.type in ("response.completed", "response.incomplete"):
                    # Codex builds its history from the finished items, and the SDK from the last event.
                    assert done == [item.id for item in event.response.output]
                    return event.response
        return None

    def answers(self, results):
        kinds = {item.get("call_id"): item.get("type") for item in self.history[-len(results) :]}
        return [
            {
                "type": f"{kinds.get(call.id, 'function_call')}_output",
                "call_id": call.id,
                "output": [{"type": "input_image", "image_url": r.url}] if isinstance(r, Image) else str(r),
            }
            for call, r in results
        ]
