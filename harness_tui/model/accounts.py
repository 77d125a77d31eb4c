"""Lists the models that the person can use, and connects a further one."""

import os

from harness_tui import config
from harness_tui.model import selection
from harness_tui.model.base import ModelRequest
from harness_tui.model.connection import ModelConnection
from harness_tui.protocol import events, requests
from harness_tui.providers import CHATGPT, PROVIDERS
from harness_tui.store import user_state

AFTER_SIGN_IN = requests.Connect(f"{CHATGPT}:{PROVIDERS['openai'].models[0]}")


async def list_models(connection: ModelConnection, request: requests.ListModels, server_in_use: str) -> list[str]:
    served = []
    if base_url := request.base_url or server_in_use:
        served = await connection.call(requests.ListModels(base_url, request.key or selection.server_key(base_url)))
    return served if request.base_url else served + selection.connected_models()


async def connect(
    connection: ModelConnection, request: requests.Connect, settings: config.Settings
) -> tuple[str, float]:
    """Checks the model, and stores it as the default. Returns its name, and the cost of the check."""
    provider = None if request.base_url else PROVIDERS.get(request.model.partition(":")[0])
    slot = provider.variables[0] if provider else request.base_url
    model = await selection.load(connection, request.model, request.base_url, "default", settings, request.key)
    reply = await model.reply(ModelRequest("Answer in one word.", [events.UserMessage("Say ok.")]))
    if request.key:
        stored = user_state.load(user_state.Keys)
        stored.keys[slot] = request.key
        user_state.save(stored)
        if slot in os.environ:  # A variable wins over a stored key.
            os.environ[slot] = request.key
    config.edit_user_file(model=model.name, base_url=request.base_url)
    return model.name, reply.usage.cost
