"""Asks an OpenAI-style server about its models, and detects when the server silently cuts a request."""

import contextlib
import re
from typing import Any

import httpx2

from harness_tui.errors import explain
from harness_tui.model.base import ModelError
from harness_tui.providers import SERVERS

SMALL_WINDOW = 16_000  # A few files fill a smaller window.
WIDEN = (
    "Give it 32,768 tokens or more: start Ollama with OLLAMA_CONTEXT_LENGTH=32768, llama.cpp with -c 32768, "
    "or vLLM with --max-model-len 32768. Then choose the model again with /model."
)
_CANNOT_CHAT = re.compile(r"embed|rerank|whisper|minilm|\b(bge|e5|gte|tts|dall-e)\b", re.IGNORECASE)
_WINDOW_FIELDS = ("max_model_len", "loaded_context_length", "context_length", "context_window", "n_ctx")
_PREFIX = re.compile(rf"^({'|'.join(('openai', 'openai-chat', 'openai-responses', *SERVERS))}):")
_SMALLEST_WINDOW = 1024


def served_name(model: str) -> str:
    return _PREFIX.sub("", model)


class OpenAiServer:
    def __init__(self, url: str, key: str) -> None:
        if not url.startswith(("http://", "https://")):
            raise ModelError(f"The base URL {url!r} must start with http:// or https://.")
        self.url = url
        self.key = key
        self.loads_on_demand = False  # Ollama knows a model's window only once a request has loaded it.

    async def _get(self, url: str, seconds: float) -> Any:
        headers = {"Authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            async with httpx2.AsyncClient(timeout=seconds, headers=headers) as client:
                return (await client.get(url)).raise_for_status().json()
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise ValueError(explain(error).splitlines()[0]) from error

    async def _listed(self, seconds: float) -> dict[str, Any]:
        listed = await self._get(f"{self.url.rstrip('/')}/models", seconds)
        return {str(model["id"]): model for model in listed["data"]}

    async def models(self) -> list[str]:
        """The server's models that can chat."""
        try:
            return [name for name in await self._listed(10) if not _CANNOT_CHAT.search(name)]
        except (ValueError, LookupError, TypeError) as error:
            raise ModelError(
                f"Cannot list the models at {self.url} ({error}). "
                "Check that the server is up and that the URL ends in /v1, or name one with --model."
            ) from error

    async def window(self, model: str) -> int:
        """The model's context window, or 0 if the server does not say."""
        name, root = served_name(model), self.url.rstrip("/").removesuffix("/v1")
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            listed = await self._listed(3)
            only = next(iter(listed.values())) if len(listed) == 1 else {}
            entry = listed.get(name) or listed.get(f"{name}:latest") or only
            if window := _window_in(entry):
                return window
            if entry["owned_by"] == "llamacpp":
                return _window_in((await self._get(f"{root}/props", 3))["default_generation_settings"])
            loaded = (await self._get(f"{root}/api/ps", 3))["models"]
            self.loads_on_demand = True
            return next((_window_in(found) for found in loaded if found["name"] == entry["id"]), 0)
        return 0


def _window_in(entry: dict[str, Any]) -> int:
    return next((entry[field] for field in _WINDOW_FIELDS if isinstance(entry.get(field), int)), 0)


def window_that_cut(text: str, counted: int) -> int:
    """The window that a server must have, if it counted fewer tokens than any tokenizer makes of this text. Else 0."""
    if counted < _SMALLEST_WINDOW or len(text) < 5 * counted:
        return 0
    words = re.findall(r"\w+", text)
    if counted >= max(0.8 * len(words), sum(map(len, words)) / 10):
        return 0
    return 1 << (counted - 1).bit_length()  # The server drops whole messages, so the count may fall short.
