"""Small coding agents on the official SDKs; the docstring of `tests.mock` describes their one interface."""

from anthropic import APIError as AnthropicError
from google.genai.errors import APIError as GeminiError
from httpx2 import HTTPError
from openai import APIError as OpenAIError

from tests.mock.agents.agent import Agent, Failure, Image, Turn
from tests.mock.agents.anthropic import AnthropicAgent
from tests.mock.agents.gemini import GeminiAgent
from tests.mock.agents.openai import ChatAgent, ResponsesAgent

__all__ = ["AGENTS", "API_ERRORS", "Agent", "Failure", "Image", "Turn", "status_of"]

AGENTS = {"anthropic": AnthropicAgent, "chat": ChatAgent, "responses": ResponsesAgent, "gemini": GeminiAgent}
API_ERRORS = (AnthropicError, OpenAIError, GeminiError, HTTPError)


def status_of(error):
    return error.code if isinstance(error, GeminiError) else getattr(error, "status_code", None)
