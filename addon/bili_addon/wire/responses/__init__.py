"""OpenAI Responses, with an API key or a ChatGPT login."""

from bili_addon.wire.responses.messages import Responses

__all__ = ["Responses"]
