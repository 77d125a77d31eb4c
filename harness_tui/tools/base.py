"""Defines a tool, the plan that it gives the pipeline, and the turn and call that it works in."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, NamedTuple, Protocol

import msgspec

from harness_tui.approval.approvals import Approvals, RefusedError
from harness_tui.command_output import Output
from harness_tui.commands.job import Job
from harness_tui.commands.run import Runner
from harness_tui.journal.journal import Journal
from harness_tui.journal.live import Live
from harness_tui.mcp.servers import McpServers
from harness_tui.model.selection import ChosenModel
from harness_tui.policy.intents import Caller, Intent
from harness_tui.policy.verdict import Verdict
from harness_tui.project.instructions.library import Definition, Library
from harness_tui.project.secrets import Secrets
from harness_tui.protocol import events
from harness_tui.protocol.data import Approval, Attachment, CallStatus, Preview, ToolSchema
from harness_tui.protocol.requests import Answer
from harness_tui.tasks.task_limits import TaskLimits
from harness_tui.text import bounded
from harness_tui.tools.delegations import Delegations
from harness_tui.workspace.workspace import Workspace

MAX_OUTPUT = 100_000
MAX_TIMEOUT = 3600
Record = Callable[[events.Recorded], object]


class DeniedError(RefusedError):
    """The person said no, so the rest of the reply is dropped."""


class Result(NamedTuple):
    output: str
    summary: str = ""
    status: CallStatus = "ok"
    saw: tuple[str, str] | None = None
    images: tuple[Attachment, ...] = ()
    lasts: bool = False
    source: Output | None = None  # All that was printed, of which `output` may hold only the ends.
    denied: bool = False  # As with `DeniedError`.
    printed: tuple[tuple[str, str], ...] = ()


@dataclass
class Turn:
    workspace: Workspace
    journal: Journal
    approvals: Approvals
    mcp: McpServers
    model: ChosenModel
    runner: Runner
    delegations: Delegations
    explore: Callable[["Turn", str, str, Definition | None], Awaitable[Result]]  # Takes the call's id and the task.
    library: Library = field(default_factory=Library)
    became_jobs: list[int] = field(default_factory=list)  # The commands that were too slow to wait for.
    is_attended: bool = True  # Somebody is there to approve.
    counts_cost_from_message: bool = False  # As the agent's work does. A review has max_cost to itself.

    def __post_init__(self) -> None:
        self.task_limits = TaskLimits(self.workspace.project, self.journal)
        self._cost_at_start = self.journal.cost

    def call(self, caller: Caller, call_id: str = "", record: Record | None = None) -> "Call":
        """`record` takes the call's events in place of the journal, as a subagent's own conversation does."""
        call_id = call_id or f"{caller}_{os.urandom(4).hex()}"
        return Call(call_id, caller, record or self.journal.record, self.journal.live, self.workspace.secrets)

    @property
    def over_budget(self) -> bool:
        before = self.journal.cost_at_message if self.counts_cost_from_message else self._cost_at_start
        return self.journal.cost - before >= self.workspace.project.settings.max_cost


class Call:
    """One use of a tool: when it begins to have an effect, what it shows meanwhile, and how it ends."""

    def __init__(self, call_id: str, caller: Caller, record: Record, live: Live, secrets: Secrets) -> None:
        self.id, self.caller, self.record = call_id, caller, record
        self._live, self._secrets = live, secrets
        self.cleanup = contextlib.AsyncExitStack()  # Closed before the result is recorded.
        self.began = self.was_denied = False
        self.output: Output | None = None
        self.edited_command = ""  # The command as the person edited it, until the hooks have seen it.
        self.ended: events.CallEnded | None = None

    def begin(self) -> None:
        """Record that the call may have an effect, before it has one."""
        self.record(events.CallAllowed(self.id))
        self.began = True

    def not_begun(self) -> None:
        self.began, self.output = False, None

    def end(self, result: Result) -> events.CallEnded:
        output = bounded(self._secrets.blank(result.output), MAX_OUTPUT)
        last_line = self._secrets.blank(result.source.last_lines(1))[-300:] if result.source else ""
        self.was_denied = result.denied
        self.ended = events.CallEnded(
            self.id,
            result.status,
            output,
            result.summary,
            result.saw,
            result.images,
            result.lasts,
            last_line,
            result.printed,
        )
        self.record(self.ended)
        return self.ended

    @contextlib.contextmanager
    def streaming(self, job: Job) -> Iterator[None]:
        """Shows the last lines of the job's output, at most ten times a second."""
        timer: asyncio.TimerHandle | None = None

        def show() -> None:
            nonlocal timer
            timer = None
            self._live.show_output(self.id, job.output.last_lines())

        def show_soon() -> None:
            nonlocal timer
            if not timer and self.caller != "subagent":
                timer = asyncio.get_running_loop().call_later(0.1, show)

        self.output, job.on_output = job.output, show_soon
        try:
            yield
        finally:
            job.on_output = lambda: None
            if timer:
                timer.cancel()
            self._live.end_output(self.id)


class PendingApproval(NamedTuple):
    approval: Approval
    preview: "asyncio.Task[Preview] | None" = None  # Fills in while the approval is open.


class Plan(Protocol):
    """What a call would do. Making a plan changes nothing of the person's."""

    @property
    def intent(self) -> Intent: ...

    def approval(self, verdict: Verdict) -> contextlib.AbstractAsyncContextManager[PendingApproval]:
        """Entered only if the verdict is to ask, for as long as the approval is open."""

    async def run(self, verdict: Verdict, answer: Answer | None) -> "Result | Plan":
        """A run that comes upon something that must be judged, such as a redirect, returns a further plan."""


@dataclass
class SimplePlan:
    work: Callable[[], Awaitable[Result | Plan]]
    intent: Intent
    title: str = ""
    subject: str = ""

    @contextlib.asynccontextmanager
    async def approval(self, verdict: Verdict) -> AsyncIterator[PendingApproval]:
        yield PendingApproval(Approval("access", self.title, self.subject))

    async def run(self, verdict: Verdict, answer: Answer | None) -> Result | Plan:
        return await self.work()


class Tool(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A tool's fields are its arguments. Its docstring is the description that every request pays for."""

    tool_name: ClassVar[str]
    only_reads: ClassVar[bool] = False
    for_subagents: ClassVar[bool] = False
    changes_files: ClassVar[bool] = False  # Such calls of one reply share an approval.
    side_by_side: ClassVar[bool] = False  # Such calls that follow each other in a reply run at the same time.

    @classmethod
    def suits(cls, model: str) -> bool:
        return True

    @property
    def label(self) -> str:
        """The tool's name in the chat."""
        return self.tool_name

    @property
    def subject(self) -> str:
        """What the chat shows beside the tool's name."""
        return str(getattr(self, self.__struct_fields__[0]))


class HarmlessTool(Tool, frozen=True):
    """A tool that needs no verdict in any mode."""


class OwnAction(Tool, frozen=True):
    """Something that the workbench does for the person, and shows as a call. No hook sees it."""

    title: str
    work: Callable[[], Awaitable[Result | Plan]]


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
    return {"type": "string", **lean, "enum": list(filter(None, lean["enum"]))} if "enum" in lean else lean
