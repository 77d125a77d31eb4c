"""Makes the far side's approvals safe to show, and knows which one the person has answered."""

import os
import shlex

from msgspec.structs import replace

from harness_tui.protocol import requests
from harness_tui.protocol.data import Approval
from harness_tui.remote.near.permissions import NearPermissions
from harness_tui.ssh import SshAddress


def _identity(approval: Approval) -> object:
    return approval.id, approval.kind, approval.title, approval.subject, approval.rules


class ShownApprovals:
    """The client gets an id of this side's, which is never used for another approval."""

    def __init__(self, permissions: NearPermissions, address: SshAddress, launcher: tuple[str, ...]) -> None:
        self._permissions, self._address, self._launcher = permissions, address, launcher
        self._open: Approval | None = None
        self._id = ""

    def for_client(self, approval: Approval | None) -> Approval | None:
        if not (approval and self._open and _identity(approval) == _identity(self._open)):
            self._id = os.urandom(8).hex()
        self._open = approval
        if not approval:
            return None
        if approval.kind == "access":  # Its answer may count on this machine, so nothing else may compete with it.
            approval = replace(approval, preview=None, options=(), caution="", explanation="", needs_terminal=False)
        script = f"exec {shlex.join([*self._launcher, *approval.argv])}"
        argv = self._address.running(script, "-t", "-q") if approval.kind == "terminal" else ()
        return replace(approval, id=self._id, argv=tuple(argv))

    def for_session(self, answer: requests.Answer) -> requests.Answer:
        if not self._open or answer.approval_id != self._id:
            return answer
        self._permissions.note_answer(self._open, answer)
        return replace(answer, approval_id=self._open.id)
