"""Builds the system prompt once, and tells the model of each later change in a note.

The prompt itself must never change, because providers cache it and Claude signs its reasoning against it.
"""

import datetime
from collections.abc import Sequence

from harness_tui.agent import environment, setup_report, wording
from harness_tui.mcp import tool_list
from harness_tui.model.base import ModelRequest
from harness_tui.project import unused_setup
from harness_tui.project.instructions.library import Definition
from harness_tui.protocol import events
from harness_tui.protocol.data import ToolSchema
from harness_tui.tools import pipeline
from harness_tui.tools.base import Turn

_PLACE, _DATE, _MODE, _SKILLS, _INSTRUCTIONS = "place", "date", "mode", "skills", "instructions"
_SUBAGENTS, _GOAL, _ADDED = "subagents", "goal", "added"
MCP = "mcp:"  # A topic's prefix, followed by a server's name.
FROM_FILES = {_INSTRUCTIONS: "Instruction files", _SKILLS: "The list of skills", _SUBAGENTS: "The list of subagents"}
_GONE = {
    _SKILLS: "There are no skills any more.",
    _INSTRUCTIONS: "The instruction files have been removed.",
    _SUBAGENTS: "There are no named subagents any more.",
    _ADDED: "There are no added folders any more.",
    _GOAL: "There is no goal any more.",
}


class PromptUpdater:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._journal = turn.journal

    async def open(self) -> events.SystemPrompt:
        """Reads the instruction files, and records the system prompt if the conversation has none yet."""
        prompt, project = await self.current(), self._turn.workspace.project
        unused_setup.name_once(await setup_report.accounts(project, self._turn.library), project, self._journal)
        return self._journal.conversation.system_prompt or self._journal.record(prompt)

    async def current(self) -> events.SystemPrompt:
        """The conversation's system prompt, or else a new one, which is not recorded."""
        turn, journal, workspace = self._turn, self._journal, self._turn.workspace
        turn.library = await workspace.library()
        await turn.mcp.settle()
        if journal.conversation.system_prompt:
            return journal.conversation.system_prompt
        place = await environment.describe(workspace.sandbox, await workspace.project_files())
        tools = tuple(tool_list.sent_whole(turn.mcp.offers))
        facts = {_PLACE: place} | self._facts(tools)
        facts = {topic: workspace.secrets.blank(text) for topic, text in facts.items() if text}
        return events.SystemPrompt("\n\n".join([wording.JOB, *facts.values()]), facts, tools)

    def _facts(self, listed: Sequence[ToolSchema]) -> dict[str, str]:
        library, goal = self._turn.library, self._journal.goal
        return {
            _DATE: f"Today is {datetime.date.today()}.",
            _MODE: wording.about_mode(self._turn.workspace.mode, self._turn.workspace.sandbox.abilities),
            _ADDED: wording.about_added(self._turn.workspace.sandbox.added, self._journal.choice.added),
            **{MCP + name: text for name, text in tool_list.described(self._turn.mcp.offers, listed).items()},
            _SKILLS: _listing("Skills", library.skills),
            _SUBAGENTS: _listing("Subagents, for `agent` of explore and delegate", library.subagents),
            _INSTRUCTIONS: library.instructions,
            _GOAL: wording.GOAL.format(goal.command) if goal.applies else "",
        }

    def record_updates(self) -> None:
        conversation = self._journal.conversation
        told = conversation.told
        for topic, text in self._facts(conversation.system_prompt.tools if conversation.system_prompt else ()).items():
            news = self._turn.workspace.secrets.blank(text)
            if not news and topic in told:
                news = _GONE.get(topic, f"The MCP server {topic.removeprefix(MCP)} now has only its listed tools.")
            if news != told.get(topic, ""):
                self._journal.record(events.Notice(news, "quiet", for_model=True, topic=topic))


def _listing(title: str, entries: dict[str, Definition]) -> str:
    rows = [f"- {name}: {entry.description}" for name, entry in sorted(entries.items()) if entry.is_offered]
    return "\n".join([f"{title}:", *rows]) if rows else ""


def opening_request(turn: Turn, prompt: events.SystemPrompt, model: str) -> ModelRequest:
    """What every request of a conversation starts with, and so what the provider caches."""
    return ModelRequest(prompt.instructions, (), [*pipeline.offered(turn, "model", model), *prompt.tools])


def for_subagent(told: dict[str, str], role: str) -> str:
    facts = (told[topic] for topic in (_PLACE, _ADDED, _DATE, _INSTRUCTIONS) if topic in told)
    return "\n\n".join(filter(None, [wording.JOB, *facts, role, wording.EXPLORE]))
