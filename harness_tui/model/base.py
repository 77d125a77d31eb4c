"""The requests, replies and errors that all models share, whoever serves them."""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from harness_tui.errors import HarnessError, ToolError
from harness_tui.protocol.data import ToolSchema
from harness_tui.protocol.events import AssistantMessage, CallEnded, UserMessage

DEFAULT_WINDOW = 128_000
Item = UserMessage | AssistantMessage | CallEnded


class ModelRequest(NamedTuple):
    instructions: str
    items: Sequence[Item]
    tools: Sequence[ToolSchema] = ()


class ReplyListener:
    """Receives the pieces of a reply as they arrive. This base class ignores them."""

    def text(self, fragment: str, thinking: bool) -> None:
        pass

    def arguments(self, fragment: str, tool: str = "") -> None:
        """A tool's name starts a new call."""

    async def rest(self) -> None:
        """Called after each piece. The next piece is not read before this returns."""

    def notice(self, text: str) -> None:
        """Something about the model or its server that the person should know."""


class ModelError(HarnessError):
    """Unless it is transient, sending the same request again would not help."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait  # The seconds until another try, if the provider said.


class TransientError(ModelError):
    pass


class BusyError(TransientError):
    """A rate limit or an overload, which can last for minutes."""


class RejectedError(ModelError):
    """The provider objects to something in the request."""


class WindowError(ModelError):
    """The request is larger than the context window."""


class Model(Protocol):
    name: str
    window: int  # In tokens. A reply may correct the number.

    async def reply(self, request: ModelRequest, listener: ReplyListener | None = None) -> AssistantMessage:
        """Without a listener nothing has been shown, so a request that breaks off may be sent again unnoticed."""


def json_arguments(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text or "{}", strict=False)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"the arguments are not valid JSON ({error}). Send the call again") from error
    if not isinstance(value, dict):
        raise ToolError("the arguments must be a JSON object. Send the call again")
    return value
