"""Makes pydantic-ai's client for a model: a hosted one by its name, or one on an OpenAI-style server."""

import re
from typing import Any

from pydantic_ai import exceptions
from pydantic_ai.models import Model, infer_model
from pydantic_ai.providers import infer_provider, infer_provider_class

from harness_tui.model.base import ModelError
from harness_tui.model.process_protocol import ModelSpec
from harness_tui.model_process.openai_server import OpenAiServer
from harness_tui.providers import CHATGPT


def make(spec: ModelSpec, server: OpenAiServer | None, responses_api: bool = False) -> Model:
    name = spec.name
    try:
        if not server:
            return _hosted(name, spec.key, spec.key_variable)
        from harness_tui.model_process import server_client

        return server_client.make(name, server, responses_api)
    except ImportError as error:
        if not (extra := re.search(r"pydantic-ai-slim\[([\w-]+)\]", str(error))):
            raise ModelError(f"Cannot use the model {name!r}: {error}") from error
        raise ModelError(
            f"{name} needs the extra harness-tui[{extra[1]}]. Install the program again with it: "
            f"in its clone, run pipx install --force '.[{extra[1]}]'"
        ) from error
    except (exceptions.UserError, exceptions.ModelAPIError, ValueError) as error:
        raise ModelError(f"Cannot use the model {name!r}: {_for_a_person(str(error))}") from error
    except Exception as error:  # Each provider's library has its own errors for credentials that it cannot find.
        raise ModelError(f"Cannot use the model {name!r}: {error} Check that provider's credentials.") from error


def _for_a_person(message: str) -> str:
    """Rewords an error of pydantic-ai, which writes for programmers."""
    message = re.sub(r" or pass (it|them) via `[^`]*`| To try Pydantic AI.*", "", message, flags=re.DOTALL)
    if message.startswith("Unknown model"):
        return f"{message.rstrip('.')}{'' if message.endswith('?') else '.'} Name one as provider:model."
    if "proxy" in message.lower():
        return "the proxy in ALL_PROXY or HTTPS_PROXY must start with http://, https:// or socks5://."
    return message


def _hosted(name: str, key: str, variable: str) -> Model:
    prefix, _, model = name.partition(":")
    if variable and not key:
        raise ModelError(f"{name} needs a key. Set {variable}, or type /connect in the workbench.")
    if prefix == "openai-codex":
        raise ModelError(
            f"{name} would use Codex's own sign-in. Type /connect to sign in with ChatGPT, and use {CHATGPT}:{model}."
        )
    if prefix == CHATGPT:
        from harness_tui.model_process import chatgpt

        return chatgpt.client(model)
    if variable == "ANTHROPIC_AUTH_TOKEN":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        client = AsyncAnthropic(auth_token=key)
        return AnthropicModel(model, provider=AnthropicProvider(anthropic_client=client))
    make_provider: Any = (lambda name: infer_provider_class(name)(api_key=key)) if key else infer_provider  # type: ignore[call-arg]
    if prefix == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.profiles.openai import OpenAIModelProfile

        # Otherwise a stream that was cut midway would pass for a whole answer.
        profile = OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True)
        return OpenRouterModel(model, provider=make_provider(prefix), profile=profile)
    return infer_model(name, make_provider)
