"""Picks the model from the settings and keys, and loads it without holding up the session."""

import asyncio
import copy
import os

from msgspec.structs import replace

from harness_tui.background import Background
from harness_tui.clock import Clock
from harness_tui.config import Settings
from harness_tui.journal.journal import Journal
from harness_tui.model.base import DEFAULT_WINDOW, Model, ModelError
from harness_tui.model.connection import ModelConnection, ServedModel
from harness_tui.model.process_protocol import FIRST_ON_SERVER, LoadModel, ModelSpec
from harness_tui.model.tunnel_connection import TunnelConnection
from harness_tui.paths import is_far_side, own_path
from harness_tui.project.instructions.library import Definition
from harness_tui.project.project import Project
from harness_tui.protocol.data import Effort
from harness_tui.protocol.events import Switched
from harness_tui.providers import CHATGPT, DEMO_MODEL, HOW_TO_CONNECT, PROVIDERS, SERVER_KEY, SERVERS, is_hosted
from harness_tui.store import user_state

MODEL_LIST = "~/models"  # Among the person's own files on the far side, which has no keys to go by.
_KEYED_AS = {"openai-chat": "openai", "openai-responses": "openai", "google-interactions": "google"}
_CLAUDE_SIZES = ("haiku", "sonnet", "opus")  # Claude Code's subagents name their models so.


def _key_in(variable: str) -> str:
    """The key in that variable, or else the one that /connect stored under its name."""
    return os.environ.get(variable) or user_state.load(user_state.Keys).keys.get(variable, "")


def is_signed_in() -> bool:
    return bool(user_state.load(user_state.ChatGpt).refresh_token)


def connected_models() -> list[str]:
    if is_far_side():
        return own_path(MODEL_LIST).read_text().split()
    on_plan = [f"{CHATGPT}:{model}" for model in PROVIDERS["openai"].models] if is_signed_in() else []
    by_key = [
        f"{name}:{model}"
        for name, provider in PROVIDERS.items()
        if any(map(_key_in, provider.variables))
        for model in provider.models
    ]
    return by_key + on_plan


def default_name(base_url: str) -> str:
    return FIRST_ON_SERVER if base_url else next(iter(connected_models()), "")


def variable_on_server(model: str) -> str:
    """The variable whose key goes to an OpenAI-style server because of the model's name, if any."""
    provider = model.partition(":")[0].removesuffix("-chat").removesuffix("-responses")
    return f"{provider.upper()}_API_KEY" if provider in ("openai", *SERVERS) else ""


def server_key(base_url: str, model: str = "") -> str:
    its_own = _key_in(variable) if (variable := variable_on_server(model)) else ""
    return os.environ.get(SERVER_KEY) or user_state.load(user_state.Keys).keys.get(base_url) or its_own


def _usual_url(model: str) -> str:
    """The default address of the server in a name such as `ollama:qwen3`."""
    server, colon, _ = model.partition(":")
    if not colon or server not in SERVERS:
        return ""
    return os.environ.get(f"{server.upper()}_BASE_URL") or SERVERS[server].url


def _key_variable(model: str, typed_key: str) -> str:
    """The variable that holds a hosted model's key, or else its usual one. Empty if only pydantic-ai knows it."""
    prefix = model.partition(":")[0]
    provider = PROVIDERS.get(_KEYED_AS.get(prefix, prefix))
    variables = provider.variables if provider else ("",)
    return variables[0] if typed_key else next(filter(_key_in, variables), variables[0])


def server_for(model: str, choice: Switched) -> str:
    """The base URL for another model than the session's own."""
    return "" if model != choice.model and is_hosted(model) else choice.base_url


def for_subagent(role: Definition | None, choice: Switched) -> Switched:
    """The model that a subagent's file names. A project's file cannot send the work to another provider."""
    if not role:
        return choice
    named, is_trusted = role.model, role.is_persons_own
    provider = choice.model.partition(":")[0] if is_hosted(choice.model) else ""
    if named in _CLAUDE_SIZES:
        named = next((f"anthropic:{name}" for name in PROVIDERS["anthropic"].models if named in name), "")
        is_trusted = False
    elif provider and named and not is_hosted(named):
        named = f"{provider}:{named}"
    is_elsewhere = is_hosted(named) and named.partition(":")[0] != provider
    if not named or named.endswith("inherit") or named == choice.model or (is_elsewhere and not is_trusted):
        return choice
    return Switched(choice.mode, named, server_for(named, choice) if is_elsewhere else choice.base_url)


def with_key(spec: ModelSpec) -> ModelSpec:
    """Adds the key, and the server that the model's name implies."""
    base_url = spec.base_url or _usual_url(spec.name)
    variable = SERVER_KEY if base_url else _key_variable(spec.name, spec.key)
    key = spec.key or (server_key(base_url, spec.name) if base_url else _key_in(variable))
    return replace(spec, base_url=base_url, key=key, key_variable=variable)


async def load(
    connection: ModelConnection, name: str, base_url: str, effort: Effort, settings: Settings, key: str = ""
) -> Model:
    if name == DEMO_MODEL:
        from harness_tui.model.demo import DemoModel

        return DemoModel()
    if not name:
        raise ModelError(HOW_TO_CONNECT)
    spec = ModelSpec(name, base_url, key, "", effort, settings.context_window, settings.web_search)
    spec = spec if is_far_side() else with_key(spec)
    name, window = await connection.call(LoadModel(spec))
    return ServedModel(connection, replace(spec, name=name), window)


class ChosenModel:
    """The model that the journal says is chosen, loaded once for each choice."""

    def __init__(self, journal: Journal, project: Project, background: Background, clock: Clock) -> None:
        self.clock = clock  # For the waits between requests.
        self.tunnel = TunnelConnection(project.launch.folder, background) if is_far_side() else None
        self.connection = self.tunnel or ModelConnection(project.settings.idle_minutes)
        self._latest: Model | None = None
        self._journal = journal
        self._project = project
        self._background = background
        self._loading: asyncio.Task[Model] | None = None
        self._loaded_for: tuple[str, str, Effort] | None = None
        self._fixed: Switched | None = None

    def fixed_at(self, choice: Switched) -> "ChosenModel":
        """For a subagent: another model, over the same connection."""
        if choice is self._journal.choice:
            return self
        other = copy.copy(self)
        other._fixed, other._loading = choice, None
        return other

    @property
    def window(self) -> int:
        """The context window of the model that was last asked for. A reply may have corrected it since."""
        return self._latest.window if self._latest else DEFAULT_WINDOW

    def load(self, again: bool = False) -> "asyncio.Task[Model]":
        choice, task = self._fixed or self._journal.choice, self._loading
        wanted = choice.model, choice.base_url, choice.effort
        if again or task is None or wanted != self._loaded_for or (task.done() and task.exception()):
            task = self._background.spawn(load(self.connection, *wanted, self._project.settings))
            task.add_done_callback(lambda done: done.cancelled() or done.exception())
            self._loading, self._loaded_for = task, wanted
        return task

    async def get(self) -> Model:
        model = await asyncio.shield(self.load())
        if not self._fixed:
            self._journal.live.update(model=model.name)
        self._latest = model
        return model
