"""Anthropic Messages."""

from bili_addon.wire.anthropic.messages import THREADS_DECLINED, Anthropic

__all__ = ["THREADS_DECLINED", "Anthropic"]
