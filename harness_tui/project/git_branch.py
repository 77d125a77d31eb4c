"""Keeps the branch in the status line up to date, whoever switches it."""

import contextlib

from harness_tui.errors import HarnessError
from harness_tui.git import status as git_status
from harness_tui.journal.live import Live
from harness_tui.sandbox.base import BaseSandbox


class CurrentBranch:
    def __init__(self, sandbox: BaseSandbox, live: Live) -> None:
        self._sandbox = sandbox
        self._live = live
        self._stamp: str | None = None
        self.git_folder = ""  # The folder that holds HEAD.

    async def refresh(self) -> None:
        """Asks git only if HEAD has been written."""
        with contextlib.suppress(HarnessError, OSError):
            if (stamp := await self._look()) == self._stamp:
                return
            known = self.git_folder
            self.git_folder, name = await git_status.current_branch(self._sandbox)
            self._stamp = stamp if self.git_folder == known else await self._look()
            self._live.update(branch=name)

    async def _look(self) -> str:
        found = await self._sandbox.stat(f"{self.git_folder or '.git'}/HEAD")
        return found.stamp if found else ""
