"""The hosted model providers that work by name, and the model that each one's key picks."""

import re
from typing import NamedTuple


class Provider(NamedTuple):
    title: str
    variables: tuple[str, ...]
    models: tuple[str, ...]  # The first is the default.


class LocalServer(NamedTuple):
    title: str
    url: str


PROVIDERS = {
    "anthropic": Provider(
        "Anthropic",
        ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
        ("claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-5-5"),
    ),
    "openai": Provider("OpenAI", ("OPENAI_API_KEY",), ("gpt-6.2-sol", "gpt-6.3-astra", "gpt-6-luna")),
    "google": Provider("Google", ("GOOGLE_API_KEY", "GEMINI_API_KEY"), ("gemini-3.8-flash", "gemini-3.1-pro-preview")),
    "openrouter": Provider("OpenRouter", ("OPENROUTER_API_KEY",), ("anthropic/claude-sonnet-5.5",)),
}
CHATGPT = "openai-chatgpt"  # OpenAI's models, on a plan that the person has signed in to.
SERVERS = {
    "ollama": LocalServer("Ollama", "http://localhost:11434/v1"),
    "llamacpp": LocalServer("llama.cpp", "http://localhost:8080/v1"),
    "vllm": LocalServer("vLLM", "http://localhost:8000/v1"),
}
PROVIDER_NAMES = (  # As a regular expression.
    r"(?:anthropic|openai|google|openrouter|azure|bedrock|github)(?:-\w+)?|alibaba|cerebras|cloudflare|cohere|crusoe"
    r"|deepseek|fireworks|groq|heroku|huggingface|meta|mistral|moonshotai|nebius|ovhcloud|sambanova|snowflake"
    r"|together|vercel|xai|zai"
)
_HOSTED = re.compile(
    rf"(?:gateway/[\w-]+|{PROVIDER_NAMES}):"
    r"(?!latest$|instruct|text|v\d|[\d.x]+b\b)"  # Ollama's tags, as in `mistral:7b`.
)
SERVER_KEY = "HARNESS_API_KEY"
DEMO_GOAL = "python3 -m unittest -q"
DEMO_MODEL = "demo (scripted)"
KEY_VARIABLES = frozenset(
    {SERVER_KEY, "PYDANTIC_AI_GATEWAY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK", "HEROKU_INFERENCE_KEY"}
    | {variable for provider in PROVIDERS.values() for variable in provider.variables}
    | {f"{name}_API_KEY" for name in ("AZURE_OPENAI", "CEREBRAS", "CO", "DEEPSEEK", "FIREWORKS", "GROQ")}
    | {f"{name}_API_KEY" for name in ("MISTRAL", "MOONSHOTAI", "OLLAMA", "TOGETHER", "XAI", "ZAI")}
    | {f"{name}_API_KEY" for name in ("ALIBABA", "CRUSOE", "DASHSCOPE", "GITHUB_COPILOT", "META", "NEBIUS")}
    | {f"{name}_API_KEY" for name in ("OVHCLOUD", "PAIG", "SAMBANOVA", "VERCEL_AI_GATEWAY", "VLLM")}
)
HOW_TO_CONNECT = (
    "No model is connected. Type /connect in the workbench, or set ANTHROPIC_API_KEY, OPENAI_API_KEY, "
    "GOOGLE_API_KEY or OPENROUTER_API_KEY, or pass --base-url for a local server. "
    "To look around without a model, run harness-tui --demo."
)


def is_hosted(model: str) -> bool:
    """Whether a model's name says which provider serves it."""
    return bool(_HOSTED.match(model))


def is_openai_model(model: str) -> bool:
    """Whether a model is one of OpenAI's, whoever serves it."""
    return bool(re.search(r"(?:^|[:/.])(?:gpt-|codex|o\d\b)", model))
