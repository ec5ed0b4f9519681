"""Configuration: flag over variable over file over default."""

from bili_addon.config.document import ConfigError
from bili_addon.config.effective import Config
from bili_addon.config.layers import load
from bili_addon.config.schema import Compress, Provider
from bili_addon.config.values import Amount

__all__ = ["Amount", "Compress", "Config", "ConfigError", "Provider", "load"]
