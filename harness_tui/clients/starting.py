"""Turns the command line's wishes into a session to attach to."""

import contextlib
import fcntl
import os
import sys
import termios
from argparse import Namespace
from collections.abc import Iterator

from harness_tui import config
from harness_tui.clients import launching
from harness_tui.errors import HarnessError, UsageError
from harness_tui.paths import state_folder
from harness_tui.protocol.data import MAX_MESSAGE, Launch
from harness_tui.store import catalog

_UNREAD = (
    "harness-tui: What was piped in is not sent. To send it, give - as the prompt, as in: "
    '(echo "review this"; git diff) | harness-tui . -'
)


def _demo_folder() -> str:
    """Each demo gets a project of its own. Those of earlier demos go, unless a session still runs in one."""
    import shutil

    from harness_tui.model.demo import create_project

    home = state_folder("demo")
    for old in home.iterdir():
        ids = [summary.id for summary in catalog.sessions(os.path.realpath(old / "greeter"))]
        if not catalog.running() and not any(map(catalog.holder, ids)):
            for session_id in ids:
                catalog.delete(session_id)
            shutil.rmtree(old, ignore_errors=True)
    folder = home / os.urandom(3).hex() / "greeter"
    create_project(folder)
    return os.path.realpath(folder)


def read_prompt(prompt: str) -> str:
    if prompt == "-":
        from harness_tui.encoding import decode

        prompt = decode(sys.stdin.buffer.read(4 * MAX_MESSAGE + 1)) or ""
    if not prompt.strip() or len(prompt) > MAX_MESSAGE:
        raise UsageError(f"The prompt must be text of 1 to {MAX_MESSAGE:,} characters.")
    return prompt


@contextlib.contextmanager
def naming_unread_input() -> Iterator[None]:
    """Says so if something was piped in beside a prompt: at once, or at the end if its writer was slow."""

    def told() -> bool:
        with contextlib.suppress(OSError):
            if not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4))):
                print(_UNREAD, file=sys.stderr)
                return True
        return False

    was_told = told()
    yield
    if not was_told:
        told()


def open_session(arguments: Namespace) -> launching.SessionSocket:
    folder, sandbox, session_id = arguments.folder, arguments.sandbox or "", catalog.new_id()
    if found := catalog.find(arguments.resume) if arguments.resume else _latest(folder) if arguments.latest else None:
        if sandbox and sandbox != found.sandbox:
            raise UsageError(f"Session {found.id} works in {found.sandbox}, so it cannot go on in {sandbox}.")
        folder, sandbox, session_id = found.folder or folder, found.sandbox, found.id
    elif arguments.demo:
        folder = _demo_folder()
    launch = Launch(folder, sandbox, arguments.model or "", arguments.base_url or "", arguments.mode, arguments.demo)
    return reach(session_id, launch)


def reach(session_id: str, launch: Launch) -> launching.SessionSocket:
    """Wrong settings and ssh's questions come first, while the terminal is still an ordinary one."""
    tables = config.all_tables(launch.folder)
    if any(config.merge([table], launch).sandbox.startswith("ssh://") for table in tables):
        from harness_tui.project.project import Project
        from harness_tui.sandbox.remote.ssh import SshSandbox

        # A project's choice holds only if it is trusted.
        if (spec := Project(launch).settings.sandbox).startswith("ssh://"):
            SshSandbox(spec).log_in()
    return launching.reach(session_id, launch)


def _latest(folder: str) -> catalog.Summary | None:
    """One that is still running comes first, and one with only a draft counts too. None if all are tasks."""
    if not (found := catalog.sessions(folder)):
        raise HarnessError(f"There is no session to continue in {folder}. Leave out --continue to start one.")
    own = [summary for summary in found if not summary.role]
    running = [summary for summary in own if summary.messages and catalog.holder(summary.id)]
    return next(iter(running + own), None)
