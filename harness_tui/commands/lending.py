"""Decides which secret files a command in `auto` gets to read, and which loans need approval."""

import os
from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness_tui.commands.run import Runner
from harness_tui.paths import from_home
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.intents import LendSecrets
from harness_tui.policy.paths import inside
from harness_tui.text import some
from harness_tui.workspace.workspace import Workspace


class Loan(NamedTuple):
    """Secret files that need a verdict before the command can run."""

    intent: LendSecrets
    title: str
    grant: Callable[[], None]


class Lending:
    """The secret files that are lent to one command."""

    def __init__(self, workspace: Workspace, runner: Runner, wanted: Sequence[str]) -> None:
        self._workspace, self._runner = workspace, runner
        place = workspace.sandbox.command_directory
        paths = (os.path.normpath(os.path.join(place, os.path.expanduser(name))) for name in wanted)
        self._wanted = [inside(place, path) or from_home(path) for path in paths]
        self.lent: list[str] = []

    async def next_step(self, file_rules: FileRules) -> Loan | str:
        """The next loan to judge, or why the command cannot run confined, or "" once it can run."""
        if self._wanted and not self.lent:
            title = f"Let this confined command read {some(self._wanted)}?"
            return Loan(LendSecrets(self._wanted, file_rules), title, lambda: self.lent.extend(self._wanted))
        return "" if self._workspace.sandbox.abilities.namespaces else await self._unhidden(file_rules)

    async def _unhidden(self, file_rules: FileRules) -> Loan | str:
        """Where this machine cannot hide secret files from the command, the person is asked about each once."""
        answered, confinement = self._runner.writable.exposed, self._workspace.sandbox.confinement()
        exposed = [name for name in confinement.cannot_hide(await confinement.hidden()) if name not in self._wanted]
        new = [name for name in exposed if not answered.get(name)]
        verdict = self._workspace.judge(intent := LendSecrets(exposed, file_rules, cannot_hide=True))
        is_ruled_out = verdict.decision != "run" and not verdict.rules
        if verdict.decision == "run" or not (new or is_ruled_out):
            self.lent += exposed
            return ""
        if is_ruled_out or not answered.keys().isdisjoint(new):
            return f"this machine cannot hide {some(exposed)} from it"
        answered.update(dict.fromkeys(new, False))
        title = f"Let commands in auto read {some(new)}?"
        return Loan(intent._replace(paths=new), title, lambda: answered.update(dict.fromkeys(new, True)))
