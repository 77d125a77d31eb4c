"""Prepares a trial run while the model thinks, so that an approval can open with its preview."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from harness_tui.background import in_background
from harness_tui.preview.trial_run import TrialRun
from harness_tui.sandbox.base import BaseSandbox

_THINKING_SECONDS = 0.2  # A step that is over sooner is not worth a process.


class StandbyPreview:
    def __init__(self, sandbox: BaseSandbox) -> None:
        self._sandbox = sandbox
        self._ready: TrialRun | None = None
        self._preparing: asyncio.Task[None] | None = None

    @contextlib.asynccontextmanager
    async def during_step(self, wanted: bool) -> AsyncIterator[None]:
        try:
            async with in_background(self._prepare(wanted)) as self._preparing:
                yield
        finally:
            await self.drop()

    async def drop(self) -> None:
        if self._preparing and self._preparing.cancel():
            await asyncio.wait([self._preparing])
        if self._ready:
            await self.take().close()

    async def _prepare(self, wanted: bool) -> None:
        if not wanted or not self._sandbox.abilities.confines:
            return
        await asyncio.sleep(_THINKING_SECONDS)
        confinement = self._sandbox.confinement()
        if not confinement.support.overlay:
            await confinement.copies.warm_up((await confinement.hidden()).masks)
        elif not confinement.borrows_repository and not self._sandbox.added:  # Mount points would show, or masks age.
            trial = TrialRun(confinement)
            try:
                await trial.stand_by()
            except BaseException:
                await trial.close()
                raise
            self._ready = trial

    def take(self) -> TrialRun:
        """The trial run that is ready, or else a new one. The caller closes it."""
        trial, self._ready = self._ready or TrialRun(self._sandbox.confinement()), None
        return trial
