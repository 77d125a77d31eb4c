"""Makes pydantic-ai's client for a model: a hosted one by its name, or one on an OpenAI-style server."""

import os
import re

from pydantic_ai import exceptions
from pydantic_ai.models import Model, infer_model

from harness_tui.model.base import ModelError
from harness_tui.model.openai_server import OpenAiServer
from harness_tui.providers import CHATGPT, PROVIDERS

_KEYED_AS = {"openai-chat": "openai", "openai-responses": "openai", "google-interactions": "google"}


def key_variable(name: str) -> str:
    """The variable that holds the model's key, or else the usual variable. Empty if only pydantic-ai knows it."""
    prefix = name.partition(":")[0]
    provider = PROVIDERS.get(_KEYED_AS.get(prefix, prefix))
    return next(filter(os.environ.get, provider.variables), provider.variables[0]) if provider else ""


def make(name: str, server: OpenAiServer | None, responses_api: bool = False) -> Model:
    try:
        if not server:
            return _hosted(name)
        from harness_tui.model import server_client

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


def _hosted(name: str) -> Model:
    prefix, _, model = name.partition(":")
    variable = key_variable(name)
    if variable and not os.environ.get(variable):
        raise ModelError(f"{name} needs a key. Set {variable}, or type /connect in the workbench.")
    if prefix == "openai-codex":
        raise ModelError(
            f"{name} would use Codex's own sign-in. Type /connect to sign in with ChatGPT, and use {CHATGPT}:{model}."
        )
    if prefix == CHATGPT:
        from harness_tui.model import chatgpt

        return chatgpt.client(model)
    if variable == "ANTHROPIC_AUTH_TOKEN":
        from anthropic import AsyncAnthropic
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        client = AsyncAnthropic(auth_token=os.environ[variable])
        return AnthropicModel(model, provider=AnthropicProvider(anthropic_client=client))
    if prefix == "openrouter":
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.profiles.openai import OpenAIModelProfile

        # Otherwise a stream that was cut midway would pass for a whole answer.
        return OpenRouterModel(model, profile=OpenAIModelProfile(openai_chat_streaming_requires_finish_reason=True))
    return infer_model(name)
