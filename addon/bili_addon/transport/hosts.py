"""Which hosts are model hosts, and so are decrypted. A name covers its subdomains."""

from collections.abc import Iterable
from urllib.parse import urlsplit

from bili_addon.config import Config
from bili_addon.transport.addresses import canonical, covers

# A region's host is no subdomain of the global one. The launcher adds any other region that the client is set to use.
VERTEX_REGIONS = ("us-central1", "us-east1", "us-east4", "us-east5", "us-west1", "europe-west1", "europe-west4")

BUILT_IN = frozenset(
    {
        "ai-gateway.vercel.sh",
        "aiplatform.eu.rep.googleapis.com",
        "aiplatform.googleapis.com",
        "aiplatform.us.rep.googleapis.com",
        "api-inference.modelscope.cn",
        "api.anthropic.com",
        "api.cerebras.ai",
        "api.deepinfra.com",
        "api.deepseek.com",
        "api.fireworks.ai",
        "api.groq.com",
        "api.kimi.ai",
        "api.kimi.com",
        "api.meta.ai",
        "api.minimax.io",
        "api.minimaxi.com",
        "api.mistral.ai",
        "api.moonshot.ai",
        "api.moonshot.cn",
        "api.openai.com",
        "api.siliconflow.cn",
        "api.together.ai",
        "api.together.xyz",
        "api.x.ai",
        "api.z.ai",
        "ark.cn-beijing.volces.com",
        "chatgpt.com",
        "cloudcode-pa.googleapis.com",
        "cognitiveservices.azure.com",
        "dashscope-intl.aliyuncs.com",
        "dashscope-us.aliyuncs.com",
        "dashscope.aliyuncs.com",
        "gateway.ai.cloudflare.com",
        "generativelanguage.googleapis.com",
        "githubcopilot.com",
        "inference.baseten.co",
        "integrate.api.nvidia.com",
        "maas.aliyuncs.com",
        "maas.qwencloudapi.com",
        "ollama.com",
        "open.bigmodel.cn",
        "openai.azure.com",
        "opencode.ai",
        "openrouter.ai",
        "portal.qwen.ai",
        "router.huggingface.co",
        "services.ai.azure.com",
        "xiaomimimo.com",
        *(f"{region}-aiplatform.googleapis.com" for region in VERTEX_REGIONS),
    }
)


def model_hosts(config: Config, discovered: Iterable[str] = ()) -> frozenset[str]:
    """The built-in hosts, those that the configuration names, and those found in a client's own settings."""
    keys = (urlsplit(key.strip()) for key in config.providers)
    named = [*config.mitm.domains, *(key.hostname or "" for key in keys if key.scheme == "mitm"), *discovered]
    return BUILT_IN | {host for host in map(canonical, named) if host and not covers(BUILT_IN, host)}
