"""Keeps the tree and the viewer in step with the workspace."""

import asyncio
import time
from typing import TYPE_CHECKING

from harness_tui.errors import HarnessError
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Entry

if TYPE_CHECKING:
    from harness_tui.ui.screens.workbench import Workbench


class Browser:
    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self._watched: tuple[str, ...] = ()
        self._wanted = ""
        self._follow = ""
        self._stale = False
        self._refreshing = False

    def take(self, event: events.FilesChanged | events.Reset) -> None:
        if isinstance(event, events.Reset):
            self._watched = ()
            return
        tree, viewer = self._bench.files, self._bench.viewer
        if event.marks != tree.marks:
            tree.marks = event.marks
            tree.rebuild()
        if event.follow and not viewer.is_being_read:
            self._follow = event.follow
        self.refresh()

    def refresh(self) -> None:
        """However many changes come while a refresh runs, they cause one more."""
        self._stale = True
        if not self._refreshing:
            self._refreshing = True
            self._bench.start(self._keep_up(), quiet=True)

    async def _keep_up(self) -> None:
        try:
            while self._stale:
                self._stale, began = False, time.monotonic()
                await asyncio.gather(self._refresh_viewer(), self._refresh_tree())
                # A log that is written all the time must not keep the screen busy.
                await asyncio.sleep((time.monotonic() - began) * self._stale)
        finally:
            self._refreshing = False

    async def _refresh_viewer(self) -> None:
        follow, self._follow = self._follow, ""
        if follow:
            await self.open(follow, by_person=False)
        elif path := self._wanted:
            viewer = self._bench.viewer
            page = await self._bench.call(
                requests.View(path, whole=True, unless=viewer.page.stamp * (viewer.path == path))
            )
            if path == self._wanted and not page.unchanged:
                viewer.load(path, page)

    async def _list(self, folder: str) -> list[Entry] | str:
        try:
            return await self._bench.call(requests.ListFolder(folder))
        except HarnessError as error:
            return str(error).rpartition(": ")[2]

    async def _refresh_tree(self) -> None:
        tree = self._bench.files
        folders = tree.folders()
        watched = tuple(sorted({*folders, self._wanted.rpartition("/")[0]}))
        if watched != self._watched:
            self._watched = watched
            await self._bench.call(requests.Watch(watched))
        listings = dict(zip(folders, await asyncio.gather(*map(self._list, folders)), strict=True))
        if listings != tree.listings:
            tree.listings = listings
            tree.rebuild()

    async def open(self, path: str, line: int | None = None, by_person: bool = True) -> None:
        """The first screen comes first, and the rest of a large file after it."""
        bench, self._wanted = self._bench, path
        if by_person:
            bench.viewer.touched = time.monotonic()
        for whole in (False, True):
            page = await bench.call(requests.View(path, whole))
            if path != self._wanted:
                return
            bench.viewer.load(path, page, line, to_change=not by_person)
            if not page.more:
                break
            shown = asyncio.Event()
            bench.call_after_refresh(shown.set)
            await shown.wait()
        bench.files.reveal(path)
        self.refresh()

    async def open_first(self, candidates: list[tuple[str, str]]) -> None:
        """Opens the first of these that is a file: by its whole path, or else by how its path ends."""
        bench = self._bench
        for name, line in candidates[:8]:
            name = name.lstrip("@").removeprefix(f"{bench.status.folder}/").removeprefix("./")
            paths = await bench.call(requests.FindPaths(name))
            if path := min((p for p in paths if f"/{p}".endswith(f"/{name}")), key=len, default=""):
                bench.go_to("viewer")
                await self.open(path, int(line) - 1 if line else None)
                return
        raise HarnessError("That names no file in the workspace.")
