"""Keeps the tree and the viewer in step with the workspace."""

import asyncio
import time

from harness_tui.errors import HarnessError
from harness_tui.protocol import events, requests
from harness_tui.ui.base_app import BaseApp
from harness_tui.ui.session_link import SessionLink
from harness_tui.ui.widgets.tree import FileTree
from harness_tui.ui.widgets.viewer import Viewer


class Browser:
    def __init__(self, app: BaseApp, session: SessionLink, tree: FileTree, viewer: Viewer) -> None:
        self._app = app
        self._session = session
        self._tree = tree
        self._viewer = viewer
        self._watched: tuple[str, ...] = ()
        self._wanted = ""
        self._follow = ""
        self._stale = False
        self._refreshing = False
        self._left_open: dict[str, str] = {}  # By session.

    def take(self, event: events.FilesChanged | events.Reset) -> None:
        if isinstance(event, events.Reset):
            self._watched = ()
            return
        tree, viewer = self._tree, self._viewer
        if event.marks != tree.marks:
            tree.set_marks(event.marks)
        if event.follow and not viewer.is_being_read:
            self._follow = event.follow
        self.refresh()

    def refresh(self) -> None:
        """However many changes come while a refresh runs, they cause one more."""
        self._stale = True
        if not self._refreshing:
            self._refreshing = True
            self._app.start(self._refresh_until_current(), quiet=True)

    async def _refresh_until_current(self) -> None:
        try:
            while self._stale:
                self._stale, began = False, time.monotonic()
                await asyncio.gather(self._refresh_viewer(), self._refresh_tree())
                # A log that is written all the time must not keep the screen busy.
                await asyncio.sleep(time.monotonic() - began if self._stale else 0)
        finally:
            self._refreshing = False

    async def _refresh_viewer(self) -> None:
        follow, self._follow = self._follow, ""
        if follow:
            await self.open(follow, by_person=False)
        elif path := self._wanted:
            viewer = self._viewer
            known = viewer.page.stamp if viewer.path == path else ""
            page = await self._session.call(requests.ViewFile(path, whole=True, unless=known))
            if path == self._wanted and not page.unchanged:
                viewer.load(path, page)
            status = self._session.status
            if status.comments or status.findings or viewer.comments:
                comments = await self._session.call(requests.ListComments(path))
                if path == viewer.path:
                    viewer.show_comments(comments)

    def swap(self, old: str, new: str) -> None:
        """Each session has its own file on screen."""
        self._left_open[old] = self._wanted
        self.close()
        self._follow = self._left_open.get(new, "")

    def close(self) -> None:
        self._wanted = self._tree.current = ""
        self._viewer.close()
        self._tree.rebuild()

    async def _refresh_tree(self) -> None:
        tree = self._tree
        folders = tree.folders()
        watched = tuple(sorted({*folders, self._wanted.rpartition("/")[0]}))
        watching = [self._session.call(requests.WatchFolders(watched))] if watched != self._watched else []
        self._watched = watched
        listing = (self._session.call(requests.ListFolder(folder)) for folder in folders)
        # Sent together and in this order, since each wait may be a round trip to another machine.
        _, found = await asyncio.gather(asyncio.gather(*watching), asyncio.gather(*listing))
        listings = dict(zip(folders, found, strict=True))
        if listings != tree.listings:
            tree.listings = listings
            tree.set_marks(tree.marks)  # A folder may have been added.

    async def open(self, path: str, line: int | None = None, by_person: bool = True) -> None:
        """The first screen comes first, and the rest of a large file after it."""
        self._wanted = path
        if by_person:
            self._viewer.touched = time.monotonic()
        for whole in (False, True):
            page = await self._session.call(requests.ViewFile(path, whole))
            if path != self._wanted:
                return
            self._viewer.load(path, page, line, to_change=not by_person)
            if not page.more:
                break
            shown = asyncio.Event()
            self._viewer.screen.call_after_refresh(shown.set)
            await shown.wait()
        self._tree.reveal(path)
        self.refresh()

    async def first_file(self, candidates: list[tuple[str, str]]) -> tuple[str, int | None]:
        """The first of these that is a file, by its whole path or else by how its path ends, and its line."""
        for name, line in candidates[:8]:
            name = name.lstrip("@").removeprefix(f"{self._session.status.folder}/").removeprefix("./")
            paths = await self._session.call(requests.FindPaths(name))
            if path := min((p for p in paths if f"/{p}".endswith(f"/{name}")), key=len, default=""):
                return path, int(line) - 1 if line else None
        raise HarnessError("That names no file in the workspace.")
