"""An agent on Anthropic's SDK."""

from typing import ClassVar

import anthropic

from tests.mock.agents.agent import KEY, Agent, Failure, Image, Turn, present
from tests.mock.prompt import Usage
from tests.mock.reply import Call


class AnthropicAgent(Agent):
    origin, model = "https://api.anthropic.com", "claude-sonnet-5-5"
    MARK: ClassVar = {"cache_control": {"type": "ephemeral"}}
    KEPT: ClassVar = {"type", "text", "thinking", "signature", "data", "id", "name", "input", "tool_use_id", "content"}

    def connect(self, http):
        return anthropic.Anthropic(api_key=KEY, base_url=self.url, http_client=http, max_retries=0)

    def user(self, text):
        return {"role": "user", "content": [{"type": "text", "text": text}]}

    def ask(self):
        *earlier, last = self.history
        marked = last | {"content": [*last["content"][:-1], last["content"][-1] | self.MARK]}
        request = {
            "model": self.model,
            "max_tokens": 8000,
            "thinking": {"type": "adaptive"},
            "system": [{"type": "text", "text": self.system, **self.MARK}],
            "messages": [],
            "extra_body": present(messages=[*earlier, marked], tools=self.declarations("input_schema")) | self.fields,
            "extra_headers": self.headers_with("X-Claude-Code-Session-Id"),
        }
        if self.stream:
            with self.sdk.messages.stream(**request) as stream:
                for delta in stream.text_stream:
                    self.on_text(delta)
                message = stream.get_final_message()
        else:
            message = self.sdk.messages.create(**request)
        blocks = [block.model_dump(include=self.KEPT, exclude_none=True) for block in message.content]
        used = message.usage
        cached, written = used.cache_read_input_tokens or 0, used.cache_creation_input_tokens or 0
        turn = Turn(
            "".join(block.get("text", "") for block in blocks),
            "".join(block.get("thinking", "") for block in blocks),
            [Call(block["name"], block["input"], block["id"]) for block in blocks if block["type"] == "tool_use"],
            Usage(used.input_tokens + cached + written, cached, written, used.output_tokens),
            message.stop_reason in ("end_turn", "tool_use"),
        )
        return turn, [{"role": "assistant", "content": blocks}]

    def answers(self, results):
        blocks = []
        for call, result in results:
            block = {"type": "tool_result", "tool_use_id": call.id, "content": result}
            if isinstance(result, Image):
                source = {"type": "base64", "media_type": "image/png", "data": result.data}
                block["content"] = [{"type": "image", "source": source}]
            else:
                block |= {"content": str(result), **present(is_error=isinstance(result, Failure))}
            blocks.append(block)
        return [{"role": "user", "content": blocks}]
