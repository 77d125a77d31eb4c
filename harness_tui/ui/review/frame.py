"""The review's frame: it loads a scope, and keeps the list, the file and the footer in step."""

import asyncio
import contextlib
from collections.abc import Awaitable
from typing import TypeVar

from textual import events as ui
from textual.containers import Container
from textual.widget import Widget

from harness_tui.errors import HarnessError
from harness_tui.protocol import events, requests
from harness_tui.protocol.data import Proof, ScopeName
from harness_tui.text import count
from harness_tui.ui.dialogs.dialog import FULL_WIDTH, Dialog
from harness_tui.ui.dialogs.picker import Menu
from harness_tui.ui.render.sheets import Sheet
from harness_tui.ui.review import file_list
from harness_tui.ui.review.changes import FOLD, Changes
from harness_tui.ui.review.hunk_view import HunkView
from harness_tui.ui.timer import after
from harness_tui.ui.widgets.painted import Label, set_titles
from harness_tui.ui.workbench import Workbench

T = TypeVar("T")
_BESIDE = 110  # From this many columns, the list stands beside the file.
_AFTER_FRAME = 0.03


class Frame(Dialog[None]):
    AUTO_FOCUS = ""
    widest = FULL_WIDTH

    def __init__(self, bench: Workbench) -> None:
        super().__init__("Review")
        self.bench = bench
        self.changes: Changes | None = None
        self.path = ""
        self.view, self._files, self._tabs = HunkView(), Menu(), Label()
        self._columns = Container(self._files, self.view, id="columns")
        self._counting: asyncio.Task[None] | None = None
        self.proof: Proof | None = None
        self._looking: asyncio.Task[None] | None = None
        self._is_proving = False
        self._reviewed_seq = 0  # What came later than the opening is news the next time.
        self._tabs.show([file_list.tabs(None)])

    def parts(self) -> list[Widget]:
        self._fit()
        return [self._tabs, self._columns]

    def on_mount(self) -> None:
        self.bench.listeners.append(self._hear)

    def on_unmount(self) -> None:
        self.bench.listeners.remove(self._hear)
        for task in filter(None, (self._counting, self._looking)):
            task.cancel()

    def finish(self, result: None) -> None:
        if self.is_active:
            self.bench.app.start(self.bench.call(requests.CloseReview(self._reviewed_seq)), quiet=True)
        super().finish(result)

    def on_resize(self) -> None:
        self._fit()
        self.redraw()

    def _fit(self) -> None:
        width, height = self.bench.app.size
        self._columns.set_class(width >= _BESIDE, "beside")
        self._files.styles.height = "100%" if width >= _BESIDE else max(height // 5, 2) + 1

    def _hear(self, event: events.Event) -> None:
        self._is_proving &= not isinstance(event, events.TurnEnded | events.Ready)
        if isinstance(event, events.FilesChanged) and self.proof:
            self._look_at_proof()
        elif isinstance(event, events.TurnEnded | events.Ready) and self.changes and self.is_active:
            self.work(self.reload())
        elif isinstance(event, events.ApprovalChanged | events.Status):
            self._show_title()

    def work(self, job: Awaitable[object]) -> None:
        """Holds keys back until the job is done, since their meaning depends on its result."""

        async def run() -> None:
            try:
                await job
            finally:
                self.takes_keys.set()
                self.show_hints()

        self.takes_keys.clear()
        self.bench.app.start(run())

    async def ask(self, dialog: Dialog[T]) -> T | None:
        """Shows a dialog from within a job of `work`, and lets keys through meanwhile."""
        dialog.on_finish = self.takes_keys.clear
        answer = self.app.push_screen(dialog, wait_for_dismiss=True)
        self.takes_keys.set()
        return await answer

    async def open(self, scope: ScopeName | None, branch: str = "") -> None:
        listed = await self.bench.call(requests.OpenReview(scope, branch, self.path))
        self._reviewed_seq = self._reviewed_seq if self.changes else listed.seq
        self.changes = Changes(self.bench.session, listed, bool(self.changes and self.changes.is_unfolded))
        self._show_head()
        self._look_at_proof()
        await self.go_to(self.path)
        self.count()

    def _show_head(self) -> None:
        listed, proof = self.changes.listed if self.changes else None, self.proof
        rows = [(listed.remark if listed else "", "warning")]
        rows += [(proof.text, proof.level), (proof.tests, "warning")] if proof else []
        self._tabs.show([file_list.tabs(listed), *([row] for row in rows if row[0])])

    def _look_at_proof(self) -> None:
        """Beside the review, since telling whether a proof is stale takes a look at every file."""

        async def look() -> None:
            await asyncio.sleep(2 * _AFTER_FRAME)
            with contextlib.suppress(HarnessError):
                if (proof := await self.bench.call(requests.ReadProof())) != self.proof:
                    self.proof = proof
                    self._show_head()
                    self.show_hints()

        if self._looking:
            self._looking.cancel()
        self._looking = None if self._is_proving else asyncio.create_task(look())

    async def prove(self) -> None:
        await self.bench.call(requests.Prove())
        self._is_proving, self.proof = self.bench.status.busy, Proof("Proving: the old code runs, and then the new…")
        self._show_head()
        self._look_at_proof()

    async def reload(self) -> None:
        if self.changes:
            await self.open(self.changes.listed.scope, self.changes.listed.branch)

    async def reload_file(self, path: str) -> None:
        assert self.changes
        place = self._files.cursor
        self.changes.set_comments(await self.bench.call(requests.ListComments()))
        await self.changes.load(path)
        items = self.changes.items
        await self.go_to(path if path in items or not items else items[min(place, len(items) - 1)])

    def count(self) -> None:
        async def go_on(changes: Changes) -> None:
            await asyncio.sleep(2 * _AFTER_FRAME)
            with contextlib.suppress(HarnessError):  # Opening the file will say the same.
                while await changes.count_some():
                    self._draw_list()

        if self._counting:
            self._counting.cancel()
        if self.changes:
            self._counting = asyncio.create_task(go_on(self.changes))

    async def go_to(self, path: str) -> None:
        """Shows that file, or the first file if `path` is not listed."""
        changes = self.changes
        assert changes
        while True:
            path = path if path in changes.items else next(iter(changes.items), "")
            if path in ("", FOLD) or path in changes.loaded:
                break
            await changes.load(path)  # The file may turn out to be unchanged, and leave the list.
        self.path = path
        self.redraw()
        after(self, _AFTER_FRAME, lambda: self.bench.app.start(self._load_ahead(changes, path), quiet=True))

    async def _load_ahead(self, changes: Changes, path: str) -> None:
        if changes is not self.changes or path != self.path or path not in changes.items:
            return
        place = changes.items.index(path)
        ahead = changes.items[place + 1 : place + 3]
        if nearby := [p for p in (*ahead, *changes.items[:place][-1:]) if p != FOLD and p not in changes.loaded]:
            await changes.load(*nearby)
            self._draw_list()
        if ahead and ahead[0] in changes.loaded:
            self.view.prepare(changes.loaded[ahead[0]].diff)

    def redraw(self) -> None:
        changes, view = self.changes, self.view
        if not changes:
            return
        if file := changes.loaded.get(self.path):
            view.load(file.diff, changes.hunks(self.path), [c for c in changes.comments if c.path == self.path])
        elif self.path == FOLD:
            view.say(f"{file_list.about_fold(changes)}\n\nEnter {'folds' if changes.is_unfolded else 'lists'} them.")
        elif not self.path:
            view.say(f"{changes.listed.nothing}\n\nThe keys 1 to 5 choose which changes to show.")
        self._draw_list()
        self.show_hints()

    def _draw_list(self) -> None:
        changes = self.changes
        assert changes
        self._files.show(file_list.FileList(changes, self.view.is_committing) if changes.items else Sheet(), True)
        if self.path in changes.items:
            self._files.go_to(changes.items.index(self.path))
        self._show_title()

    def _show_title(self) -> None:
        if not (changes := self.changes):
            return
        if self.view.is_committing:
            hunks = changes.all_hunks()
            facts = [
                f"Commit to {self.bench.status.branch}",
                f"{sum(h.ticked for h in hunks):,} of {count(len(hunks), 'hunk')} ticked",
            ]
        else:
            facts = ["Review", count(len(changes.rows) - len(changes.folded), "file")]
            if all(path in changes.counted for path, row in changes.rows.items() if not row.fold):
                shown = [hunk for path, row in changes.rows.items() if not row.fold for hunk in changes.hunks(path)]
                facts += [f"{sum(hunk.seen for hunk in shown):,} of {count(len(shown), 'hunk')} kept"] if shown else []
        facts += [count(len(changes.comments), "comment")] if changes.comments else []
        is_asked = self.bench.approvals.approval is not None
        state = "An approval waits: Esc" if is_asked else "the agent is working" if self.bench.status.busy else ""
        set_titles(self.box, " · ".join(facts), state)

    def on_click(self, event: ui.Click) -> None:
        if self.changes and event.widget is self._files and (row := self._files.row_under(event)) is not None:
            self.work(self.go_to(self.changes.items[row]))
        elif event.widget is self.view and (row := self.view.row_under(event)) is not None:
            self.view.go_to(row)
