"""Has a layer ready while the model thinks, so that a prompt can open with its preview."""

import asyncio
import contextlib
from collections.abc import AsyncIterator

from harness_tui.background import in_background
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.layer import Layer

_THINKING_SECONDS = 0.2  # A step that is over sooner is not worth a process.


class SpareLayer:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._ready: Layer | None = None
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
        if not wanted or not self._backend.abilities.confines:
            return
        await asyncio.sleep(_THINKING_SECONDS)
        confined = self._backend.confined()
        if not confined.support.overlay:
            await confined.copies.warm_up((await confined.hidden()).masks)
        elif not confined.borrows_repository:  # There, a waiting layer would leave its mount points on show.
            layer = Layer(confined)
            try:
                await layer.stand_by()
            except BaseException:
                await layer.close()
                raise
            self._ready = layer

    def take(self) -> Layer:
        """The one that is ready, or else a new one. The caller closes it."""
        layer, self._ready = self._ready or Layer(self._backend.confined()), None
        return layer
