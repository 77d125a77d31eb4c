"""What a session and the model's process send each other, as one JSON object a line.

A session that outlives an upgrade may meet a later version of the process, so a new field needs a default.
"""

from collections.abc import Sequence

from msgspec import Struct

from harness_tui.model.base import BusyError, Item, ModelError, RejectedError, TransientError, WindowError
from harness_tui.protocol import requests
from harness_tui.protocol.data import Effort, ToolSchema
from harness_tui.protocol.events import AssistantMessage

MAX_LINE = 1 << 40  # Only a provider says that a conversation is too large.
FIRST_ON_SERVER = "the server's model"
ERRORS = {kind.__name__: kind for kind in (ModelError, TransientError, BusyError, RejectedError, WindowError)}


class ModelSpec(Struct, frozen=True):
    """All that is needed to make a model's client, so that a new process can go on where a dead one stopped."""

    name: str
    base_url: str = ""
    key: str = ""
    key_variable: str = ""  # Where the person sets the key. Empty if only pydantic-ai knows.
    effort: Effort = "default"
    window: int = 0  # 0 takes the model's own.
    searches: bool = False


class LoadModel(requests.Request[tuple[str, int]], frozen=True):
    """Makes a new client. Returns the model's name and its context window."""

    spec: ModelSpec


class AskModel(requests.Request[tuple[AssistantMessage, int]], frozen=True):
    """Returns the reply, and the context window, which a reply may correct."""

    spec: ModelSpec
    window: int
    instructions: str
    tools: Sequence[ToolSchema]
    items: Sequence[Item]
    continues: bool = False  # The items follow those of this connection's last request.


ProcessRequest = (
    LoadModel
    | AskModel
    | requests.ListModels
    | requests.BeginSignIn
    | requests.AwaitBrowser
    | requests.FinishSignIn
    | requests.SignOut
)
