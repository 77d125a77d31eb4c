"""Picks the model from the settings and keys, and loads it without holding up the session."""

import asyncio
import os

from harness_tui.background import Background
from harness_tui.errors import explain
from harness_tui.journal.journal import Journal
from harness_tui.loading import uncollected
from harness_tui.model.base import Model, ModelError
from harness_tui.protocol.data import Effort
from harness_tui.providers import DEMO_MODEL, HOW_TO_CONNECT, PROVIDERS, SERVER_KEY
from harness_tui.store import records
from harness_tui.workspace.project import Project

FIRST_ON_SERVER = "the server's model"


def load_stored_keys() -> None:
    """Into this process's environment, where the providers look, and from which commands never get them."""
    for name, key in records.load(records.Keys).keys.items():
        if name.isidentifier():
            os.environ.setdefault(name, key)


def connected_models() -> list[str]:
    return [
        f"{name}:{model}"
        for name, provider in PROVIDERS.items()
        if any(map(os.environ.get, provider.variables))
        for model in provider.models
    ]


def default_name(base_url: str) -> str:
    return FIRST_ON_SERVER if base_url else next(iter(connected_models()), "")


def server_key(base_url: str, model: str = "") -> str:
    openai = os.environ.get("OPENAI_API_KEY", "") if model.startswith(("openai:", "openai-chat:")) else ""
    return os.environ.get(SERVER_KEY) or records.load(records.Keys).keys.get(base_url) or openai


async def server_models(base_url: str, key: str) -> list[str]:
    import httpx2

    try:
        async with httpx2.AsyncClient(timeout=10, headers={"Authorization": f"Bearer {key}"} if key else {}) as client:
            response = (await client.get(f"{base_url.rstrip('/')}/models")).raise_for_status()
        return [str(model["id"]) for model in response.json()["data"]]
    except (httpx2.HTTPError, httpx2.InvalidURL, ValueError, LookupError, TypeError) as error:
        raise ModelError(
            f"Cannot list the models at {base_url} ({explain(error).splitlines()[0]}). "
            "Check that the server is up and that the URL ends in /v1, or name one with --model."
        ) from error


async def load(name: str, base_url: str, effort: Effort, window: int, key: str = "") -> Model:
    if name == DEMO_MODEL:
        from harness_tui.model.demo import DemoModel

        return DemoModel()
    if not name:
        raise ModelError(HOW_TO_CONNECT)
    if base_url and not base_url.startswith(("http://", "https://")):
        raise ModelError(f"The base URL {base_url!r} must start with http:// or https://.")
    key = key or (server_key(base_url, name) if base_url else "")
    if name == FIRST_ON_SERVER:
        name = next(iter(await server_models(base_url, key)), "default")

    def build() -> Model:
        with uncollected():
            from harness_tui.model.provider import ProviderModel

            return ProviderModel(name, base_url, key, effort, window)

    return await asyncio.to_thread(build)


class ChosenModel:
    """The model that the journal says is chosen, loaded once for each choice."""

    def __init__(self, journal: Journal, project: Project, background: Background) -> None:
        self._journal = journal
        self._project = project
        self._background = background
        self._loading: asyncio.Task[Model] | None = None
        self._loaded_for: tuple[str, str, Effort] | None = None

    def load(self, again: bool = False) -> "asyncio.Task[Model]":
        choice, task = self._journal.choice, self._loading
        wanted = choice.model, choice.base_url, choice.effort
        if again or task is None or wanted != self._loaded_for or (task.done() and task.exception()):
            task = self._background.spawn(load(*wanted, self._project.settings.context_window))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._loading, self._loaded_for = task, wanted
        return task

    async def get(self) -> Model:
        model = await asyncio.shield(self.load())
        self._journal.live.update(model=model.name)
        return model
