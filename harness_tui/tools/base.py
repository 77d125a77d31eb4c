"""What a tool is: a schema for the model, and a plan for the pipeline."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar, NamedTuple, Protocol

import msgspec

from harness_tui.model.base import ToolSchema
from harness_tui.policy.intents import Harmless, Intent
from harness_tui.policy.verdict import Verdict
from harness_tui.protocol.data import Preview, Question
from harness_tui.protocol.requests import Answer
from harness_tui.tools.call import Call, Result, Turn


class Prompt(NamedTuple):
    question: Question
    preview: "asyncio.Task[Preview] | None" = None  # Fills in while the question is open.


class Plan(Protocol):
    """Making one has no effect."""

    @property
    def intent(self) -> Intent: ...

    def prompt(self, verdict: Verdict) -> contextlib.AbstractAsyncContextManager[Prompt]:
        """Entered only if the verdict is to ask, for as long as the question is open."""

    async def run(self, verdict: Verdict, answer: Answer | None) -> "Result | Plan":
        """A run that comes upon something that must be judged, such as a redirect, returns the plan for that."""


@dataclass
class SimplePlan:
    work: Callable[[], Awaitable[Result | Plan]]
    intent: Intent
    title: str = ""
    subject: str = ""

    @contextlib.asynccontextmanager
    async def prompt(self, verdict: Verdict) -> AsyncIterator[Prompt]:
        yield Prompt(Question("access", self.title, self.subject))

    async def run(self, verdict: Verdict, answer: Answer | None) -> Result | Plan:
        return await self.work()


class Tool(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Its fields are the arguments. Its docstring is the description, and is paid for in every request."""

    tool_name: ClassVar[str]
    only_reads: ClassVar[bool] = False
    for_subagents: ClassVar[bool] = False
    side_by_side: ClassVar[bool] = False  # Such calls that follow each other in a reply run at the same time.

    @classmethod
    def offer(cls, turn: Turn) -> ToolSchema | None:
        """A tool with nothing to work on is left out, so that it costs no tokens."""
        return schema_of(cls)

    @property
    def subject(self) -> str:
        """What the transcript shows beside the tool's name."""
        return str(getattr(self, self.__struct_fields__[0]))

    async def plan(self, call: Call) -> Plan:
        raise NotImplementedError


class HarmlessTool(Tool, frozen=True):
    """One that needs no verdict in any mode."""

    async def plan(self, call: Call) -> Plan:
        return SimplePlan(lambda: self.run(call), Harmless())

    async def run(self, call: Call) -> Result:
        raise NotImplementedError


@cache
def schema_of(tool: type[Tool]) -> ToolSchema:
    schema = msgspec.json.schema(tool)
    return ToolSchema(tool.tool_name, " ".join((tool.__doc__ or "").split()), _lean(schema, schema["$defs"]))


def _lean(schema: Any, definitions: dict[str, Any]) -> Any:
    """Inline references, and drop what costs tokens and tells the model nothing."""
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    useless = ("title", "description", "additionalProperties", "minimum", "exclusiveMinimum")
    lean = {k: _lean(v, definitions) for k, v in schema.items() if k not in useless and (v or k != "default")}
    return {"type": "string", **lean} if "enum" in lean else lean
