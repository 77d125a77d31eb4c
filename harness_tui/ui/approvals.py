"""Decides when an open approval takes the screen, and when it waits as a banner."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness_tui.protocol import requests
from harness_tui.protocol.data import Approval
from harness_tui.ui.actions import Action, ApprovalKey
from harness_tui.ui.base_app import BaseApp
from harness_tui.ui.dialogs.ticks import Ticks
from harness_tui.ui.mode_switch import ModeSwitch
from harness_tui.ui.session_link import SessionLink
from harness_tui.ui.widgets.composer import Composer

if TYPE_CHECKING:
    from harness_tui.ui.dialogs.approval import ApprovalDialog, Outcome


_ECHOES = {key.choice: key.key for key in (ApprovalKey.APPROVE, ApprovalKey.DENY, ApprovalKey.APPLY)}


@dataclass
class ApprovalPresenter:
    _app: BaseApp
    _session: SessionLink
    _composer: Composer
    _mode: ModeSwitch
    _changed: Callable[[], None]
    _peek: Callable[[Approval], None]
    _do: Callable[[Action], None]
    _where: Callable[[], str]
    _start_message: Callable[[str], None]

    def __post_init__(self) -> None:
        self.approval: Approval | None = None
        self._ticks = Ticks()  # The ticks outlast a peek.
        self._dialog: ApprovalDialog | None = None
        self._blank: ApprovalDialog | None = None
        self._put_aside = ""
        self._answered = ""
        self._for_terminal = False
        self._is_sought = False  # The person has come to this session for its approval.

    @property
    def is_waiting(self) -> bool:
        return self.approval is not None and self._dialog is None and self.approval.id != self._answered

    def prepare(self) -> "ApprovalDialog":
        """Builds the next dialog while the model thinks."""
        from harness_tui.ui.dialogs.approval import ApprovalDialog

        if self._blank is None:
            self._blank = ApprovalDialog(self._closed, self._app.clock, self._mode, self._app.settings.keys)
            self._blank.mount_unseen()
        return self._blank

    def take(self, approval: Approval | None) -> None:
        is_new = approval is not None and (self.approval is None or approval.id != self.approval.id)
        self.approval = approval
        if approval and is_new:
            self._ticks = Ticks(approval.preview.files if approval.preview else ())
        if self._dialog and approval and not is_new:
            self._dialog.update(approval)
        elif dialog := self._dialog:
            self._dialog = None
            self._app.close_down_to(dialog)
        if approval and approval.kind == "terminal" and self._for_terminal:
            self._for_terminal, self._answered = False, approval.id
            self._app.start(self._run_in_terminal(approval))
        elif approval and is_new and not self._is_sought:
            self._app.call_attention(approval.title)
        is_sought, self._is_sought = self._is_sought, False
        self.offer(asked_for=is_sought)

    def leave(self, for_approval: bool) -> None:
        """Closes the approval on screen, before a switch to another session."""
        self.take(None)
        self._is_sought = for_approval

    def lend_terminal(self) -> None:
        """The next command that needs a terminal gets this client's."""
        self._for_terminal = True
        self.take(self.approval)

    def files_changed(self) -> None:
        """The preview is no longer fresh, so it is no longer recommended."""
        if (approval := self.approval) and approval.preview and approval.preview.spares:
            self.take(replace(approval, preview=replace(approval.preview, spares=0)))

    def offer(self, asked_for: bool = False) -> None:
        approval = self.approval
        free = approval and not self._composer.text and approval.id != self._put_aside
        if approval and self.is_waiting and self._app.screen is self._composer.screen and (asked_for or free):
            self._dialog, self._blank = self.prepare(), None
            may_be_typing = self._app.focused is self._composer
            where = f"in the copy of the subagent “{approval.subagent}”" if approval.subagent else self._where()
            self._dialog.open(approval, may_be_typing, self._ticks, where)
        self._changed()

    def _closed(self, approval: Approval, outcome: "Outcome") -> None:
        self._dialog = None
        if outcome.choice:
            self._composer.expect_echo(_ECHOES.get(outcome.choice, ""))
            self._answered = approval.id
            self._for_terminal = outcome.choice == "terminal"
            self._mode.settle()
            answer = requests.Answer(approval.id, outcome.choice, outcome.text, 0, outcome.rules, outcome.unticked)
            self._app.start(self._session.call(answer))
        elif outcome.leaves_for:
            self._put_aside = approval.id
            self._do(outcome.leaves_for)
        elif outcome.text:
            self._start_message(outcome.text)
        else:
            self._put_aside = approval.id
            self._peek(approval)
        self.offer()

    async def _run_in_terminal(self, approval: Approval) -> None:
        answer = requests.Answer(approval.id, "no")
        try:
            code = self._app.run_in_terminal(list(approval.argv), pause=True)
            answer = requests.Answer(approval.id, "yes", exit_code=code)
        finally:
            await self._session.call(answer)
