"""Which host a logged call went to. That decides who may later read it, so a doubt gives no host at all."""

import re

# By the names that clients give to providers.
_HOSTS = {
    "anthropic": "api.anthropic.com",
    "cerebras": "api.cerebras.ai",
    "deepseek": "api.deepseek.com",
    "google": "generativelanguage.googleapis.com",
    "groq": "api.groq.com",
    "kimi-coding": "api.kimi.com",
    "kimi-for-coding": "api.kimi.com",
    "mistral": "api.mistral.ai",
    "moonshotai": "api.moonshot.ai",
    "openai": "api.openai.com",
    "openai-codex": "chatgpt.com",
    "opencode": "opencode.ai",
    "openrouter": "openrouter.ai",
    "xai": "api.x.ai",
    "zai": "api.z.ai",
}
# People point these providers' base URL at a local server. The log then shows it only by the model's name.
_OWN_MODELS = {
    "anthropic": re.compile(r"claude-"),
    "google": re.compile(r"gemini-"),
    "openai": re.compile(r"gpt-\d|o\d|codex-"),
}


def host_of(provider: str, model: str) -> str:
    """The provider's usual host. Empty for a provider that the user defined, and for a model that is not its own."""
    own_models = _OWN_MODELS.get(provider)
    if own_models and not own_models.match(model):
        return ""
    return _HOSTS.get(provider, "")
