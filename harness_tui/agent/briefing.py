"""Tells the model its situation once, in the system prompt, and every later change of it in a note.

Providers cache what a request starts with, and Claude signs its reasoning against it, so that must never change.
"""

import datetime
import json

from harness_tui.agent import prompt, surroundings
from harness_tui.errors import HarnessError
from harness_tui.places import config_folder
from harness_tui.protocol import events
from harness_tui.protocol.data import ToolSchema
from harness_tui.sandbox.base import Backend
from harness_tui.tools.base import Turn
from harness_tui.workspace import library
from harness_tui.workspace.instructions import NAMES, folder_instructions, instruction_text

_PLACE, _DATE, _MODE, _SKILLS, _INSTRUCTIONS = "place", "date", "mode", "skills", "instructions"
FROM_FILES = {_INSTRUCTIONS: "Instruction files", _SKILLS: "The list of skills"}
_GONE = {_SKILLS: "There are no skills any more.", _INSTRUCTIONS: "The instruction files have been removed."}


class Briefing:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._journal = turn.journal
        self._from_files: dict[str, str] = {}
        self._problems: list[str] = []

    async def open(self) -> events.Briefed:
        """Reads the files that instruct the model, and briefs it if this conversation has not been."""
        briefed = await self.as_it_would_be()
        for problem in self._problems:
            self._journal.note(problem, "warning")
        return self._journal.conversation.briefing or self._journal.record(briefed)

    async def as_it_would_be(self) -> events.Briefed:
        """Records nothing."""
        turn, journal, workspace = self._turn, self._journal, self._turn.workspace
        instructions, problems = await _instructions(workspace.backend)
        turn.skills, unread = await library.load(workspace.backend, "skills")
        self._problems = [*problems, *unread]
        skills = "".join(f"\n- {name}: {skill.description}" for name, skill in turn.skills.items())
        self._from_files = {_SKILLS: f"Skills:{skills}" if skills else "", _INSTRUCTIONS: instructions}
        await turn.mcp.settle()
        if journal.conversation.briefing:
            return journal.conversation.briefing
        facts = {_PLACE: await surroundings.describe(workspace.backend)} | self._facts()
        facts = {topic: workspace.secrets.blank(text) for topic, text in facts.items() if text}
        tools = tuple(offered.spec for offered in turn.mcp.tools.values())
        return events.Briefed("\n\n".join([prompt.JOB, *facts.values()]), facts, tools)

    def _facts(self) -> dict[str, str]:
        mode = prompt.about_mode(self._journal.choice.mode, self._turn.workspace.backend.abilities)
        return {_DATE: f"Today is {datetime.date.today()}.", _MODE: mode, **self._from_files}

    def tell_news(self) -> None:
        conversation = self._journal.conversation
        told, listed = conversation.told, conversation.briefing.tools if conversation.briefing else ()
        late = (offered.spec for offered in self._turn.mcp.tools.values() if offered.spec not in listed)
        for topic, text in (self._facts() | {tool.name: _announcement(tool) for tool in late}).items():
            news = self._turn.workspace.secrets.blank(text) or (_GONE[topic] if topic in told else "")
            if news != told.get(topic, ""):
                self._journal.record(events.Noted(news, "quiet", for_model=True, topic=topic))


def for_subagent(told: dict[str, str]) -> str:
    facts = (told[topic] for topic in (_PLACE, _DATE, _INSTRUCTIONS) if topic in told)
    return "\n\n".join([prompt.JOB, *facts, prompt.EXPLORE])


def _announcement(tool: ToolSchema) -> str:
    arguments = json.dumps(tool.parameters, ensure_ascii=False, separators=(",", ":"))
    return f"You can call {tool.name} through the `mcp` tool. {tool.description}\nIts arguments: {arguments}"


async def _instructions(backend: Backend) -> tuple[str, list[str]]:
    """The person's and the project's, and what could not be read."""
    parts, problems = [], []
    own = next((path for name in NAMES if (path := config_folder() / name).is_file()), None)
    try:
        if own:
            parts.append(f"The person's own instructions:\n{instruction_text(str(own), own.read_bytes())}")
    except (OSError, HarnessError) as error:
        problems.append(str(error))
    try:
        parts.append(await folder_instructions(backend, ""))
    except HarnessError as error:
        problems.append(str(error))
    return "\n\n".join(filter(None, parts)), problems
