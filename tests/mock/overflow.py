"""How each provider says that a prompt is too long."""

# The message, and the other fields of its error object.
WORDINGS = {
    "anthropic": ("prompt is too long: {size} tokens > {limit} maximum", {}),
    "anthropic-old": ("input length and `max_tokens` exceed context limit: {size} + {output} > {limit}", {}),
    "bedrock": ("Input is too long for requested model", {}),
    "chat": (
        "Input tokens exceed the configured limit of {limit} tokens. Your messages resulted in {size} tokens.",
        {"code": "context_length_exceeded"},
    ),
    "responses": ("Your input exceeds the context window of this model.", {"code": "context_length_exceeded"}),
    "gemini": ("The input token count ({size}) exceeds the maximum number of tokens allowed ({limit}).", {}),
    "deepseek": ("This model's maximum context length is {limit} tokens.", {}),
    "kimi": ("Your request exceeded model token limit: {limit} (requested: {size})", {}),
    "zai": ("Prompt too long", {"code": "1261"}),
    "openrouter": (
        "This endpoint's maximum context length is {limit} tokens. However, you requested about {total} tokens "
        "({size} of text input, {output} in the output).",
        {"code": 400},
    ),
    "vllm": (
        "This model's maximum context length is {limit} tokens. However, you requested {output} output tokens "
        "and your prompt contains at least {at_least} input tokens.",
        {"code": 400},
    ),
    "llama.cpp": ("the request exceeds the available context size", {"type": "exceed_context_size_error"}),
    "ollama": ("the prompt is longer than the context length currently available to the model", {}),
}


def describe(wording, size, limit, output):
    message, fields = WORDINGS[wording]
    if wording == "llama.cpp":
        fields = {**fields, "n_prompt_tokens": size, "n_ctx": limit}
    numbers = {"size": size, "limit": limit, "output": output, "total": size + output, "at_least": limit - output + 1}
    return message.format(**numbers), fields
