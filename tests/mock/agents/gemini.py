"""An agent on Google's SDK."""

from google import genai

from tests.mock.agents.agent import KEY, Agent, Failure, Image, Turn, present
from tests.mock.prompt import Usage
from tests.mock.reply import Call


class GeminiAgent(Agent):
    origin, model = "https://generativelanguage.googleapis.com", "gemini-3.8-flash"

    def connect(self, http):
        return genai.Client(api_key=KEY, vertexai=False, http_options={"base_url": self.url, "httpx_client": http})

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def ask(self):
        declarations = self.declarations("parametersJsonSchema")
        body = present(contents=self.history, tools=declarations and [{"functionDeclarations": declarations}])
        config = {
            "system_instruction": self.system,
            "automatic_function_calling": {"disable": True},
            "http_options": {"extra_body": body | self.fields, "headers": self.headers_with("x-opencode-session-id")},
        }
        request, models = {"model": self.model, "contents": "replaced", "config": config}, self.sdk.models
        parts, used, finish = [], None, None
        for chunk in models.generate_content_stream(**request) if self.stream else [models.generate_content(**request)]:
            used = chunk.usage_metadata or used
            for candidate in chunk.candidates or []:
                finish = finish or candidate.finish_reason
                for part in (candidate.content and candidate.content.parts) or []:
                    self._add(parts, part.model_dump(mode="json", by_alias=True, exclude_none=True))
        calls = [part["functionCall"] for part in parts if "functionCall" in part]
        output = used and (used.candidates_token_count or 0) + (used.thoughts_token_count or 0)
        turn = Turn(
            "".join(part.get("text", "") for part in parts if not part.get("thought")),
            "".join(part["text"] for part in parts if part.get("thought")),
            [Call(call["name"], call.get("args", {}), call.get("id", "")) for call in calls],
            used and Usage(used.prompt_token_count, used.cached_content_token_count or 0, 0, output),
            finish == "STOP",
        )
        # Like Gemini CLI, it replays signatures but not the text of thoughts.
        return turn, [{"role": "model", "parts": [part for part in parts if not part.get("thought")]}]

    def _add(self, parts, part):
        if self.stream and part.get("text") and not part.get("thought"):
            self.on_text(part["text"])
        if "text" in part and not part.get("thought") and parts and parts[-1].keys() == {"text"}:
            parts[-1] = part | {"text": parts[-1]["text"] + part["text"]}
        elif part != {"text": ""}:
            parts.append(part)

    def answers(self, results):
        parts = []
        for call, result in results:
            answer = {"name": call.name, **present(id=call.id)}
            if isinstance(result, Image):
                image = {"inlineData": {"mimeType": "image/png", "data": result.data}}
                answer |= {"response": {"output": "See the image."}, "parts": [image]}
            else:
                answer["response"] = {"error" if isinstance(result, Failure) else "output": str(result)}
            parts.append({"functionResponse": answer})
        return [{"role": "user", "parts": parts}]
