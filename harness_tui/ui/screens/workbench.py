"""The main screen. It composes the panes, and routes messages to requests and events to widgets."""

import asyncio
import importlib
import time
from collections.abc import Awaitable
from typing import TYPE_CHECKING, TypeVar

from textual import events as ui
from textual.app import ComposeResult
from textual.containers import Vertical
from textual.screen import Screen
from textual.widget import Widget

from harness_tui.clients.connection import SessionLostError
from harness_tui.clients.launching import Link
from harness_tui.config import Settings
from harness_tui.errors import HarnessError, explain
from harness_tui.protocol import events, requests
from harness_tui.ui import notices
from harness_tui.ui.actions import BY_NAME, Scope, bindings, key_label
from harness_tui.ui.asking import Asking
from harness_tui.ui.attachment import Attachment
from harness_tui.ui.browser import Browser
from harness_tui.ui.mode_switch import ModeSwitch
from harness_tui.ui.widgets.composer import Composer, TextBox
from harness_tui.ui.widgets.painted import Label, set_titles
from harness_tui.ui.widgets.panes import Panes
from harness_tui.ui.widgets.status import StatusBar
from harness_tui.ui.widgets.transcript import BURST_SECONDS, Transcript
from harness_tui.ui.widgets.tree import FileTree
from harness_tui.ui.widgets.viewer import Viewer
from harness_tui.ui.writing import Writing

if TYPE_CHECKING:
    from harness_tui.ui.app import HarnessApp
    from harness_tui.ui.screens.dialog import Dialog

T = TypeVar("T")
LONG_TURN_SECONDS = 15


class Workbench(Screen[None], inherit_bindings=False):
    BINDINGS = bindings("everywhere")
    AUTO_FOCUS = "#composer"
    app: "HarnessApp"

    def __init__(self, link: Link, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.files, self.viewer, self.transcript, self.composer = FileTree(), Viewer(), Transcript(), Composer()
        self.banner, self.offers, self.bar = Label(), Label(), StatusBar(settings.keys)
        self.chat = Vertical(self.transcript, self.banner, self.offers, self.composer, id="chat")
        self.panes = Panes(self.files, self.viewer, self.chat)
        self.stops: dict[Scope, Widget] = {
            "message": self.composer,
            "tree": self.files,
            "viewer": self.viewer,
            "chat": self.transcript,
        }
        self.attachment, self.asking = Attachment(self, link), Asking(self)
        self.browser, self.writing, self.mode = Browser(self), Writing(self), ModeSwitch(self)
        self.call = self.attachment.call
        self.status = events.Status()
        self.ready = self.has_plan = False
        self.takes_keys = asyncio.Event()  # Keys typed before the first screen wait for this.
        self._busy_since = 0.0

    def compose(self) -> ComposeResult:
        self.panes.fit()
        yield self.panes
        yield self.bar

    def on_mount(self) -> None:
        self.set_focus(self.composer)
        self.viewer.say(f"{self.key('open')} opens a file by name.\n{self.key('next-pane')} goes to the file tree.")
        set_titles(self.chat, "Chat")
        self.attachment.attach(self.attachment.link)
        self.attachment.load_draft()
        self.takes_keys.set()

    def key(self, action: str) -> str:
        return key_label(action, self.settings.keys)

    def start(self, job: Awaitable[object], quiet: bool = False) -> None:
        """Runs a job beside the screen, and shows its error if it has one."""

        async def guarded() -> None:
            try:
                await job
            except (HarnessError, OSError) as error:
                if not quiet and not isinstance(error, SessionLostError):
                    self.app.say(explain(error), "error")

        self.app.run_worker(guarded())

    def do(self, name: str, argument: str = "") -> None:
        if name != "mode":
            self.mode.settle()
        module, _, function = BY_NAME[name].handler.partition(".")
        try:
            job = getattr(importlib.import_module(f"harness_tui.ui.commands.{module}"), function)(
                self, argument.strip()
            )
        except HarnessError as error:
            self.app.say(str(error), "error")
            return
        if job:
            self.start(job)

    async def action_do(self, name: str) -> None:
        self.do(name)
        # Lets the handler open its dialog before the next key is read.
        for _ in range(3):
            await asyncio.sleep(0)

    def tell(self, text: str) -> None:
        self.transcript.take(events.Told(text))

    async def show(self, dialog: "Dialog[T]") -> T | None:
        return await self.app.push_screen_wait(dialog)

    def go_to(self, scope: Scope) -> None:
        self.bar.scope, self.panes.current = scope, "chat" if scope == "message" else scope
        self.on_resize()
        self.set_focus(self.stops[scope])

    def take(self, event: events.Event) -> None:
        self.transcript.take(event)
        match event:
            case events.FilesChanged() | events.Reset():
                self.browser.take(event)
                self.has_plan &= not isinstance(event, events.Reset)
            case events.Asking():
                self.asking.take(event.question)
            case events.Ready():
                self.ready = True
            case events.Said() | events.TurnEnded():
                self.has_plan = isinstance(event, events.TurnEnded) and event.planned
            case events.Status():
                self._take_status(event)

    def _take_status(self, status: events.Status) -> None:
        if status.busy and not self.status.busy:
            self._busy_since = time.monotonic()
        elif self.status.busy and not status.busy and time.monotonic() - self._busy_since > LONG_TURN_SECONDS:
            self.app.call_attention("The turn has ended")
        if status.activity == "thinking":
            self.call_after_refresh(self.asking.prepare)
        if status.expires_at and not self.status.expires_at:
            self.set_interval(20, self.bar.redraw)
        in_turn, self.status = self.status.busy and status.busy, status
        self.bar.status, self.transcript.placeholder = status, notices.welcome(status)
        asyncio.get_running_loop().call_later(BURST_SECONDS if in_turn else 0, self.show_banner)

    def show_banner(self) -> None:
        question = self.asking.question if self.asking.is_waiting else None
        self.banner.show(notices.banner(self.status, question, self.has_plan, self.key("answer")))
        self.bar.question = f"{self.key('answer')} answers the question" if question else ""
        self.bar.redraw()

    def on_resize(self) -> None:
        self.panes.fit()
        self.bar.tabs = self.panes.tabs()
        self.bar.redraw()

    def on_descendant_focus(self, event: ui.DescendantFocus) -> None:
        for scope, widget in self.stops.items():
            if widget is self.focused and scope != self.bar.scope:
                self.go_to(scope)

    def on_screen_resume(self) -> None:
        self.asking.offer()

    def on_text_area_changed(self) -> None:
        self.attachment.draft_changed()
        if self.composer.text:
            self.transcript.keep_step()
        if self.asking.is_waiting:
            self.asking.offer()

    def on_text_box_submitted(self, event: TextBox.Submitted) -> None:
        self.writing.submit(event.text)

    def on_composer_completing(self) -> None:
        self.start(self.writing.complete(), quiet=True)

    def on_composer_recalled(self, event: Composer.Recalled) -> None:
        self.start(self.writing.recall(event.direction))

    def on_composer_paged(self, event: Composer.Paged) -> None:
        self.transcript.action_page(event.pages)

    def on_file_tree_toggled(self) -> None:
        self.browser.refresh()

    def on_file_tree_chosen(self, event: FileTree.Chosen) -> None:
        self.start(self.browser.open(event.path))
        if self.panes.is_single or self.panes.has_class("drawer") or "viewer" in self.panes.hidden:
            self.go_to("viewer")

    def on_transcript_paths_chosen(self, event: Transcript.PathsChosen) -> None:
        self.start(self.browser.open_first(event.candidates))

    def on_transcript_wants_older(self) -> None:
        async def fetch() -> None:
            older = await self.call(requests.Older(self.transcript.talk.first_seq))
            self.transcript.prepend(older)

        self.start(fetch())
