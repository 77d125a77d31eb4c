"""The hosted model providers that work by name, and the model that each one's key picks."""

from typing import NamedTuple


class Provider(NamedTuple):
    title: str
    variables: tuple[str, ...]
    models: tuple[str, ...]  # The first is the default.


PROVIDERS = {
    "anthropic": Provider(
        "Anthropic", ("ANTHROPIC_API_KEY",), ("claude-sonnet-5-5", "claude-opus-5-5", "claude-haiku-5-5")
    ),
    "openai": Provider("OpenAI", ("OPENAI_API_KEY",), ("gpt-6.2-sol", "gpt-6.3-astra", "gpt-6-luna")),
    "google": Provider("Google", ("GOOGLE_API_KEY", "GEMINI_API_KEY"), ("gemini-3.8-flash", "gemini-3.1-pro-preview")),
    "openrouter": Provider("OpenRouter", ("OPENROUTER_API_KEY",), ("anthropic/claude-sonnet-5.5",)),
}
SERVER_KEY = "HARNESS_API_KEY"
DEMO_MODEL = "demo (scripted)"
KEY_VARIABLES = frozenset(
    {SERVER_KEY, "ANTHROPIC_AUTH_TOKEN", "PYDANTIC_AI_GATEWAY_API_KEY", "AWS_BEARER_TOKEN_BEDROCK"}
    | {variable for provider in PROVIDERS.values() for variable in provider.variables}
    | {f"{name}_API_KEY" for name in ("AZURE_OPENAI", "CEREBRAS", "CO", "DEEPSEEK", "FIREWORKS", "GROQ")}
    | {f"{name}_API_KEY" for name in ("MISTRAL", "MOONSHOTAI", "OLLAMA", "TOGETHER", "XAI", "ZAI")}
)
HOW_TO_CONNECT = (
    "No model is connected. Type /connect in the workbench, or set ANTHROPIC_API_KEY, OPENAI_API_KEY, "
    "GOOGLE_API_KEY or OPENROUTER_API_KEY, or pass --base-url for a local server. "
    "To look around without a model, run harness-tui --demo."
)
