"""What a tool is, a schema for the model and a plan for the pipeline, and the turn and call that it works in."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import Any, ClassVar, NamedTuple, Protocol

import msgspec

from harness_tui.approval.approvals import Approvals
from harness_tui.changes.snapshot_capture import Tracker
from harness_tui.command_output import Output
from harness_tui.errors import HarnessError
from harness_tui.journal.journal import Journal
from harness_tui.mcp.servers import McpServers
from harness_tui.model.selection import ChosenModel
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.hosts import Destination
from harness_tui.policy.intents import Caller, Harmless, Intent
from harness_tui.policy.judge import judge
from harness_tui.policy.verdict import Verdict
from harness_tui.preview.standby import StandbyPreview
from harness_tui.process import Sink
from harness_tui.project.instructions.library import Library
from harness_tui.protocol import events
from harness_tui.protocol.data import Approval, Attachment, CallStatus, Preview, ToolSchema
from harness_tui.protocol.requests import Answer
from harness_tui.text import bounded
from harness_tui.workspace.workspace import Workspace, file_rules

MAX_OUTPUT = 100_000
MAX_TIMEOUT = 3600
Record = Callable[[events.Recorded], object]


class RefusedError(HarnessError):
    """The call did not run, for this reason."""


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


def result_of(output: Output, code: int | None, stopped: str, remarks: str = "") -> Result:
    """For a command. `stopped` says why it has no exit status."""
    text = (output.text().rstrip("\n") or "(no output)") + remarks
    if code is None:
        return Result(f"Exit 124: {stopped}, so it was ended.\n{text}", stopped, "failed", source=output)
    if code:
        return Result(f"Exit {code}: {text}", f"exit {code}", "failed", source=output)
    return Result(text, source=output)


@dataclass
class Turn:
    workspace: Workspace
    journal: Journal
    approvals: Approvals
    mcp: McpServers
    model: ChosenModel
    subagent: Callable[["Call", str, str], Awaitable[Result]]  # Takes the task, and any role.
    library: Library = field(default_factory=Library)

    def __post_init__(self) -> None:
        self.standby_preview = StandbyPreview(self.workspace.sandbox)
        self.tracker = Tracker(self.workspace, self.journal)
        self.refused_hosts: dict[Destination, str] = {}  # Each with its refusal, so that a retry does not ask again.
        self.became_jobs: list[int] = []  # The commands that were too slow to wait for.
        self._budget = self.journal.cost + self.workspace.project.settings.max_cost

    @property
    def over_budget(self) -> bool:
        return self.journal.cost >= self._budget


class Call:
    def __init__(self, turn: Turn, call_id: str, caller: Caller, record: Record) -> None:
        """`record` takes its events: to the journal, or to a subagent's own conversation."""
        self.turn, self.id, self.caller, self.record = turn, call_id, caller, record
        self.workspace, self.sandbox, self.journal = turn.workspace, turn.workspace.sandbox, turn.journal
        self.cleanup = contextlib.AsyncExitStack()  # Closed before the result is recorded.
        self.began = self.was_denied = False
        self.output: Output | None = None
        self.rewritten: Tool | None = None  # What the person made of it at its prompt, until the hooks have seen that.
        self.ended: events.CallEnded | None = None

    def judge(self, intent: Intent) -> Verdict:
        return judge(intent, self.caller, self.journal.choice.mode, self.workspace.project.rules(self.journal.rules))

    async def file_rules(self) -> FileRules:
        return await file_rules(self.sandbox, self.workspace.project.rules(self.journal.rules))

    def begin(self) -> None:
        """Record that the call may have an effect, before it has one."""
        self.record(events.CallAllowed(self.id))
        self.began = True

    def not_begun(self) -> None:
        self.began, self.output = False, None

    def end(self, result: Result) -> events.CallEnded:
        output = bounded(self.workspace.secrets.blank(result.output), MAX_OUTPUT)
        last_line = self.workspace.secrets.blank(result.source.last_lines(1))[-300:] if result.source else ""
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
    def streaming(self) -> Iterator[tuple[Output, Sink]]:
        """Collects a command's output, and shows its last lines at most ten times a second."""
        output = self.output = Output()
        timer: asyncio.TimerHandle | None = None
        is_shown = self.caller != "subagent"

        def show() -> None:
            nonlocal timer
            timer = None
            self.journal.live.show_output(self.id, output.last_lines())

        def sink(chunk: bytes) -> None:
            nonlocal timer
            output.add(chunk)
            if not timer and is_shown:
                timer = asyncio.get_running_loop().call_later(0.1, show)

        try:
            yield output, sink
        finally:
            is_shown = False  # The command may go on as a job.
            if timer:
                timer.cancel()
            self.journal.live.end_output(self.id)


class PendingApproval(NamedTuple):
    approval: Approval
    preview: "asyncio.Task[Preview] | None" = None  # Fills in while the question is open.


class Plan(Protocol):
    """Making one has no effect."""

    @property
    def intent(self) -> Intent: ...

    def prompt(self, verdict: Verdict) -> contextlib.AbstractAsyncContextManager[PendingApproval]:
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
    async def prompt(self, verdict: Verdict) -> AsyncIterator[PendingApproval]:
        yield PendingApproval(Approval("access", self.title, self.subject))

    async def run(self, verdict: Verdict, answer: Answer | None) -> Result | Plan:
        return await self.work()


class Tool(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """Its fields are the arguments. Its docstring is the description, and is paid for in every request."""

    tool_name: ClassVar[str]
    only_reads: ClassVar[bool] = False
    for_subagents: ClassVar[bool] = False
    is_hooked: ClassVar[bool] = True  # False for the workbench's own actions, which no hook could name.
    changes_files: ClassVar[bool] = False  # Such calls of one reply share a prompt.
    side_by_side: ClassVar[bool] = False  # Such calls that follow each other in a reply run at the same time.

    @classmethod
    def suits(cls, model: str) -> bool:
        return True

    @property
    def label(self) -> str:
        """Its name in the transcript."""
        return self.tool_name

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
