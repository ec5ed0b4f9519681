"""What differs between hosts that serve the same model name. A host that is not listed is taken for a gateway."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from urllib.parse import urlsplit

from bili_addon.transport.addresses import covers

HOUR = 3600


class Quota(Enum):
    """What a provider counts against the user."""

    TOKENS = auto()
    EVERY_REQUEST = auto()
    USER_REQUESTS = auto()  # those that say `x-initiator: user`


@dataclass(frozen=True)
class Provider:
    serves_claude: bool = True  # if not, it takes Claude's names for models of its own
    checks_thinking: bool = True  # it enforces the binding of Claude's thinking
    cache_seconds: int | None = None  # the life of its cache, whatever a request asks for
    largest_window: int | None = None  # whatever the model could take
    quota: Quota = Quota.TOKENS


GATEWAY = Provider()
_OWN_MODELS_ONLY = (
    *("aliyuncs.com", "bigmodel.cn", "fireworks.ai", "kimi.ai", "kimi.com", "meta.ai", "minimax.io", "minimaxi.com"),
    *("modelscope.cn", "moonshot.ai", "moonshot.cn", "ollama.com", "qwen.ai", "qwencloudapi.com", "siliconflow.cn"),
    *("volces.com", "x.ai", "xiaomimimo.com", "z.ai"),
)
_BY_DOMAIN = {
    **dict.fromkeys(_OWN_MODELS_ONLY, Provider(serves_claude=False)),
    "deepseek.com": Provider(serves_claude=False, cache_seconds=12 * HOUR),
    "openrouter.ai": Provider(checks_thinking=False),
    "chatgpt.com": Provider(largest_window=258_400),
    "githubcopilot.com": Provider(quota=Quota.USER_REQUESTS),
    "cloudcode-pa.googleapis.com": Provider(quota=Quota.EVERY_REQUEST),
}


@lru_cache(maxsize=256)
def at(url: str) -> Provider:
    """The provider that a URL leads to."""
    host = urlsplit(url).hostname or ""
    return next((provider for domain, provider in _BY_DOMAIN.items() if covers([domain], host)), GATEWAY)
