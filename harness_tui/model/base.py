"""What every model takes and gives, whoever serves it."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

from harness_tui.errors import HarnessError, ToolError
from harness_tui.protocol.events import CallEnded, Replied, Said

Item = Said | Replied | CallEnded
OnText = Callable[[str, bool], None]  # A fragment, and whether it is reasoning.


class ToolSchema(NamedTuple):
    name: str
    description: str
    parameters: dict[str, Any]


class ModelError(HarnessError):
    def __init__(self, message: str, *, passing: bool = False, wait: float | None = None, overflow: bool = False):
        super().__init__(message)
        self.passing = passing
        self.wait = wait
        self.overflow = overflow


class Model(Protocol):
    name: str
    window: int

    async def reply(
        self, instructions: str, items: Sequence[Item], tools: Sequence[ToolSchema], on_text: OnText
    ) -> Replied: ...


def json_arguments(text: str) -> dict[str, Any]:
    try:
        value = json.loads(text or "{}", strict=False)
    except (ValueError, RecursionError) as error:
        raise ToolError(f"the arguments are not valid JSON ({error}). Send the call again") from error
    if not isinstance(value, dict):
        raise ToolError("the arguments must be a JSON object. Send the call again")
    return value
