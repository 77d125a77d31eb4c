"""Runs the person's hooks on this machine, and names those that fail."""

import fnmatch
import json
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness_tui import process
from harness_tui.command_output import Output
from harness_tui.config import Hook, HookEvent
from harness_tui.errors import HarnessError, explain
from harness_tui.journal.journal import Journal
from harness_tui.paths import USUAL_CONFIG, is_far_side, own_path
from harness_tui.project.project import PlacedHook, Project
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import bounded, one_line

_OBJECTS = 2  # The exit status of a hook that has something to tell the model.
_MAX_SAID = 10_000
# A file beside the person's settings, as a hook's command names it. The far side gets a copy if it is a script.
OWN_SCRIPT = re.compile(r"(?:~|\$HOME|\$\{HOME\})/\.config/harness-tui/([\w/.-]+)")


class HookResults(NamedTuple):
    objections: list[str]
    failures: list[str]


def patterns(hook: Hook) -> list[str]:
    """A regular expression's `|` and `.*` are understood, and so are the ways in which rules name MCP tools."""
    found = []
    for pattern in (hook.match or "*").lower().split("|"):
        pattern = re.sub(r"^mcp:([^.]+)(?:\.(.*))?", lambda rule: f"mcp__{rule[1]}__{rule[2] or '*'}", pattern.strip())
        is_server = pattern.startswith("mcp__") and pattern.count("__") == 1 and "*" not in pattern
        found.append(f"{pattern}__*" if is_server else pattern.replace(".*", "*"))
    return found


def _with_copies(command: str) -> str:
    def place(named: re.Match[str]) -> str:
        return str(copy) if (copy := own_path(f"{USUAL_CONFIG}/{named[1]}")).is_file() else named[0]

    return OWN_SCRIPT.sub(place, command) if is_far_side() else command


class Hooks:
    def __init__(self, project: Project, sandbox: BaseSandbox, journal: Journal) -> None:
        self._project = project
        self._sandbox = sandbox
        self._journal = journal

    def on(self, event: HookEvent, tool: str = "") -> list[PlacedHook]:
        return [
            placed
            for placed in self._project.hooks
            if placed.hook.event == event and any(fnmatch.fnmatch(tool.lower(), one) for one in patterns(placed.hook))
        ]

    async def run(self, hooks: Sequence[PlacedHook], facts: Mapping[str, object]) -> HookResults:
        """Runs the hooks in order, and stops at the first that refuses a call."""
        heard = HookResults([], [])
        for placed in hooks:
            hook = placed.hook
            name = f"the {hook.event} hook `{one_line(bounded(hook.command, 100))}`"
            try:
                code, said = await self._run(placed, facts)
            except (HarnessError, OSError) as error:
                code, said = 126, explain(error)
            if code == _OBJECTS and hook.event.endswith("_tool"):
                heard.objections.append(f"{name} says: {said or 'no'}")
                if hook.event == "before_tool":
                    break
            elif code != 0:
                failure = f"did not finish in {hook.timeout:g} s" if code is None else f"failed with exit {code}"
                heard.failures.append(f"{name} {failure}")
                self._journal.note(f"T{name[1:]} {failure}{f': {bounded(said, 500)}' if said else '.'}", "warning")
        return heard

    async def _run(self, placed: PlacedHook, facts: Mapping[str, object]) -> tuple[int | None, str]:
        hook, sandbox, output = placed.hook, self._sandbox, Output(_MAX_SAID)
        about = {"event": hook.event, "session": self._journal.id, "sandbox": sandbox.type}
        given = json.dumps({**about, "workspace": sandbox.working_directory, **facts}) + "\n"
        # With a copy, a formatter must work on the copy, and not on the original.
        async with sandbox.for_program() as (prefix, moved):
            folder = moved(placed.folder)
            env = process.environment(self._project.settings.pass_env) | {"PWD": folder}
            with (
                process.memory_file(given.encode()) as stdin,
                process.bash(moved(_with_copies(hook.command)), "exec >/dev/null; ") as (bash, fds),
            ):
                argv = [*prefix(folder or "."), *bash]
                code = await process.run_process(
                    argv, output.add, hook.timeout, cwd=folder, env=env, fds=fds, stdin=stdin
                )
        return code, output.text().strip()
