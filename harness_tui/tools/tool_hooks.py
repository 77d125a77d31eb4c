"""What hooks are told of a call or a turn, and what follows from their answers."""

import contextlib
import json
from collections.abc import Mapping, Sequence

import msgspec

from harness_tui.approval.approvals import RefusedError
from harness_tui.changes.recorder import Expectation
from harness_tui.errors import HarnessError
from harness_tui.policy.intents import UseFile, UseFiles, UseService
from harness_tui.policy.verdict import Verdict
from harness_tui.project.hooks import HookResults
from harness_tui.project.project import PlacedHook
from harness_tui.protocol.answer import FinalAnswer
from harness_tui.protocol.data import FileChange
from harness_tui.text import some
from harness_tui.tools.base import Call, Plan, Result, SimplePlan, Tool, Turn
from harness_tui.tools.builtin.mcp import McpCall


class HookedCall:
    def __init__(self, turn: Turn, call: Call, tool: Tool, plan: Plan) -> None:
        self._turn, self._call = turn, call
        self._tool = tool
        intent = plan.intent
        files = intent.files if isinstance(intent, UseFiles) else [intent] if isinstance(intent, UseFile) else []
        self._places = [file.place for file in files]
        self._name = tool.label if isinstance(tool, McpCall) else tool.tool_name
        if isinstance(tool, McpCall) and isinstance(intent, UseService):
            # Hooks get the full name, however the model wrote it.
            server, own = self._turn.mcp.find(tool.tool)
            self._name = f"mcp__{server}__{own}"

    @property
    def _arguments(self) -> object:
        tool = self._tool
        return tool.arguments if isinstance(tool, McpCall) and tool.tool else msgspec.to_builtins(tool)

    @property
    def _facts(self) -> dict[str, object]:
        paths = [place.real for place in self._places]
        return {"tool": self._name, "arguments": self._arguments, "paths": paths, "caller": self._call.caller}

    async def before(self) -> str:
        """Raises if a hook refuses the call. Returns what went wrong with any hook that failed."""
        if not (hooks := self._turn.workspace.hooks.on("before_tool", self._name)):
            return ""
        heard = await _run(self._turn, hooks, self._facts)
        if heard.objections or (heard.failures and self._call.caller in ("subagent", "check")):
            raise RefusedError("; ".join(heard.objections or heard.failures))
        return "; ".join(heard.failures)

    def approval(self, plan: Plan, failure: str) -> tuple[Plan, Verdict]:
        """What to ask about a call that would have run unasked, had its hook not failed."""

        async def go_on() -> Plan:
            return plan

        subject = f"{self._name} {json.dumps(self._arguments, indent=2, ensure_ascii=False)}"
        return SimplePlan(go_on, plan.intent, "Run this without its hook?", subject), Verdict("ask", failure)

    async def after(self, result: Result) -> Result:
        call = self._call
        hooks = self._turn.workspace.hooks.on("after_tool", self._name)
        if not hooks or result.status == "did not run":
            return result
        facts = self._facts | {"status": result.status, "output": self._turn.workspace.secrets.blank(result.output)}
        if call.began and call.caller == "model":
            heard = await _run_with_snapshots(self._turn, hooks, facts, [place.path for place in self._places])
        else:
            heard = await _run(self._turn, hooks, facts)
        return result._replace(output="".join([result.output, *(f"\n[Then {said}]" for said in heard.objections)]))


async def at_turn_end(turn: Turn, outcome: str) -> None:
    if hooks := turn.workspace.hooks.on("turn_end"):
        answer = FinalAnswer()
        for event in turn.journal.conversation.chat:
            answer.follow(event)
        facts = {"outcome": outcome, "answer": answer.text}
        if outcome == "interrupted":  # Esc does not wait.
            turn.workspace.background.spawn(turn.workspace.hooks.run(hooks, facts))
        else:
            await _run_with_snapshots(turn, hooks, facts, [])


async def _run(turn: Turn, hooks: list[PlacedHook], facts: Mapping[str, object]) -> HookResults:
    turn.journal.live.doing("running a hook")
    try:
        return await turn.workspace.hooks.run(hooks, facts)
    finally:
        turn.journal.live.doing(None)


async def _run_with_snapshots(
    turn: Turn, hooks: list[PlacedHook], facts: Mapping[str, object], paths: Sequence[str]
) -> HookResults:
    """What a formatter changes belongs to the turn, or undo would take it for the person's own edit."""
    if not turn.workspace.sandbox.abilities.local:
        return await _run(turn, hooks, facts)
    await turn.workspace.changes.record_jobs()
    name, made = f"the {hooks[0].hook.event} hook", list[FileChange]()
    seconds, expected = sum(one.hook.timeout for one in hooks), Expectation(paths)
    async with turn.workspace.changes.by_snapshots(name.capitalize(), expected, seconds, is_agents=True) as capture:
        heard = await _run(turn, hooks, facts)
        with contextlib.suppress(HarnessError, OSError):  # The capture says so at its end.
            made = (await capture.changes()).files if capture else []
    if made:
        text = f"Meanwhile {name} changed {some([change.path for change in made], 10)}. Read before you edit there."
        turn.journal.note(text, "quiet", for_model=True)
    return heard
