"""OpenAI Chat Completions, and the dialects of it."""

from bili_addon.wire.chat.messages import Chat

__all__ = ["Chat"]
