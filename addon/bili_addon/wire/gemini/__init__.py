"""Gemini, bare or in the envelope of Code Assist."""

from bili_addon.wire.gemini.messages import Gemini

__all__ = ["Gemini"]
