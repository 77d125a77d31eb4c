"""The base of the copies on this machine, which commands see at the original's path where that is possible."""

import contextlib
import os
import re
from collections.abc import AsyncIterator, Sequence
from functools import partial

from harness_tui.confinement.mounts import TaskMounts
from harness_tui.confinement.options import SandboxOptions
from harness_tui.fs import disk
from harness_tui.policy.paths import inside
from harness_tui.sandbox.base import ProgramView
from harness_tui.sandbox.local import LocalSandbox
from harness_tui.sandbox.origin import Copy, Origin


class LocalCopy(LocalSandbox, Copy):
    def __init__(self, folder: str, origin: Origin, options: SandboxOptions, mounts: TaskMounts | None = None) -> None:
        self.origin, self._original = origin, origin.sandbox.working_directory
        super().__init__(folder, options, self._original, mounts)
        self._tops = (mounts.root, mounts.tree) if mounts else (self._original, self.working_directory)

    @property
    def command_directory(self) -> str:
        return self._original if self.abilities.namespaces and not self.options.standalone else self.working_directory

    @contextlib.asynccontextmanager
    async def for_program(self) -> AsyncIterator[ProgramView]:
        await self.start()
        if self.command_directory == self._original:
            with self.borrowed() as borrowed:
                yield ProgramView(partial(self.command_prefix, borrowed))
        else:
            original, copy = self._tops
            yield ProgramView(moved=partial(re.compile(rf"{re.escape(original)}(?![\w.-])").sub, lambda _: copy))

    async def resolve(self, paths: Sequence[str]) -> list[str]:
        """The original's path means the copy, and `..` what is around the original, as for a confined command."""
        resolved = await super().resolve([self._from_original(path) for path in paths])
        for index, real in enumerate(resolved):
            if not inside(self.working_directory, real) and (relative := inside(self._original, real)):
                resolved[index] = disk.resolve(f"{self.working_directory}/{relative}")
        return resolved

    def _from_original(self, path: str) -> str:
        return os.path.join(self._original, path) if os.path.normpath(path).partition("/")[0] == ".." else path

    async def expand(self, *patterns: str) -> list[str]:
        above = [pattern for pattern in patterns if self._from_original(pattern) != pattern]
        within = await super().expand(*(pattern for pattern in patterns if pattern not in above))
        return within + await self.origin.sandbox.expand(*above)
