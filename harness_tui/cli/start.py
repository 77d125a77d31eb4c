"""`harness-tui [DIR] [PROMPT]`: opens a session, and starts the screen or a one-shot run on it."""

import contextlib
import fcntl
import os
import select
import sys
import termios
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from msgspec.structs import replace

from harness_tui import config
from harness_tui.errors import HarnessError, UsageError
from harness_tui.host import model_socket
from harness_tui.host.host import Host
from harness_tui.host.spawn import SessionSocket
from harness_tui.paths import is_address, state_folder
from harness_tui.protocol import attempts
from harness_tui.protocol.data import COPIES, MAX_MESSAGE, Launch, SessionRow
from harness_tui.providers import DEMO_GOAL
from harness_tui.text import title_of

if TYPE_CHECKING:
    from harness_tui.ui.early_input import EarlyInput

_LendTerminal = Callable[[], contextlib.AbstractContextManager[None]]
_BUSY_CORES = 2  # The screen and the session each load on one.
_PIPE_SECONDS = 3  # A script may leave stdin open, and never write to it.
_UNREAD = (
    "harness-tui: What was piped in is not sent. To send it, give - as the prompt, as in: "
    '(echo "review this"; git diff) | harness-tui -p -'
)


def _demo_folder(host: Host) -> str:
    """Each demo gets a project of its own. Earlier demos are deleted once no session is running."""
    import shutil

    from harness_tui.model.demo import create_project

    home = state_folder("demo")
    for old in home.iterdir():
        rows = host.sessions(os.path.realpath(old / "greeter"))
        if not host.running() and not any(row.running for row in rows):
            for row in rows:
                host.delete(row.id)
            shutil.rmtree(old, ignore_errors=True)
    folder = home / os.urandom(3).hex() / "greeter"
    create_project(folder)
    return os.path.realpath(folder)


def _read_stdin() -> str:
    from harness_tui.encoding import decode

    if (text := decode(sys.stdin.buffer.read(4 * MAX_MESSAGE + 1))) is None:
        raise UsageError("What was piped in is not text. To send an image or a PDF, name it with @.")
    return text


def _read_prompt(prompt: str, adds_stdin: bool) -> str:
    if prompt == "-":
        prompt = _read_stdin()
    elif adds_stdin and sys.stdin and not sys.stdin.isatty() and select.select([0], [], [], _PIPE_SECONDS)[0]:
        prompt = f"{prompt}\n\n{_read_stdin()}".strip()
    if not prompt.strip() or len(prompt) > MAX_MESSAGE:
        raise UsageError(f"The prompt must be text of 1 to {MAX_MESSAGE:,} characters.")
    return prompt


def _warn_of_unread_input() -> bool:
    """Returns whether anything was piped in beside the prompt."""
    with contextlib.suppress(OSError):
        if not os.isatty(0) and any(fcntl.ioctl(0, termios.FIONREAD, bytes(4))):
            print(_UNREAD, file=sys.stderr)
            return True
    return False


def _host_for(arguments: Namespace, lend_terminal: _LendTerminal) -> Host:
    if not (is_address(arguments.folder) or arguments.resume):
        return Host()
    from harness_tui.cli import remote  # A start on this machine does not wait for that to load.

    if not (address := remote.address_for(arguments.folder, arguments.resume or "")):
        return Host()
    if arguments.demo or is_address(arguments.sandbox or ""):
        raise UsageError("An address goes with neither --demo nor --sandbox ssh://….")
    if any(map(is_address, arguments.add_dir)):
        raise UsageError("With an address, --add-dir takes a path on that machine, as in: --add-dir '~/lib'")
    settings = config.for_screen(_launch(arguments, address, ""))
    host = remote.reach(address, lend_terminal)
    host.choose(settings.model, settings.base_url)
    arguments.folder = host.address.text
    # The far side does not see this side's variables, which win over a resumed session's model as flags do.
    arguments.model = arguments.model or os.environ.get("HARNESS_MODEL")
    arguments.base_url = arguments.base_url or os.environ.get("HARNESS_BASE_URL")
    return host


def _open_session(host: Host, arguments: Namespace, lend_terminal: _LendTerminal) -> SessionSocket:
    folder, sandbox = arguments.folder, arguments.sandbox or ""
    found = host.find(arguments.resume) if arguments.resume else _latest(host, folder) if arguments.latest else None
    if found:
        if sandbox and sandbox != found.sandbox:
            raise UsageError(f"Session {found.id} works in {found.sandbox}, so it cannot go on in {sandbox}.")
        folder, sandbox = found.folder or folder, found.sandbox
    elif arguments.demo:
        folder = _demo_folder(host)
    return log_in_and_open(host, found.id if found else None, _launch(arguments, folder, sandbox), lend_terminal)


def _launch(arguments: Namespace, folder: str, sandbox: str) -> Launch:
    launch = Launch(folder, sandbox, arguments.model or "", arguments.base_url or "", arguments.mode, arguments.demo)
    added = tuple(
        path if is_address(folder) else os.path.abspath(os.path.expanduser(path)) for path in arguments.add_dir
    )
    return replace(launch, goal=arguments.until or (DEMO_GOAL if arguments.demo else ""), added=added)


def log_in_and_open(
    host: Host, session_id: str | None, launch: Launch, lend_terminal: _LendTerminal = contextlib.nullcontext
) -> SessionSocket:
    """Reports wrong settings and lets ssh ask for a password first, before a screen takes over the terminal."""
    if host.is_remote:
        from harness_tui.cli import remote

        return remote.after_installing(launch.folder, lambda: host.open(session_id, launch), lend_terminal)
    tables = config.all_tables(launch.folder)
    if any(is_address(config.merge([table], launch).sandbox) for table in tables):
        from harness_tui.project.project import Project
        from harness_tui.sandbox.remote.ssh import SshSandbox

        # A project's choice holds only if it is trusted.
        if is_address(spec := Project(launch).settings.sandbox):
            with lend_terminal():
                SshSandbox(spec).log_in()
    return host.open(session_id, launch)


def _latest(host: Host, folder: str) -> SessionRow | None:
    """Prefers a session that is running. None if the folder has only tasks."""
    if not (rows := host.sessions(folder)):
        raise HarnessError(f"There is no session to continue in {folder}. Leave out --continue to start one.")
    own = [row for row in rows if not row.role]
    running = [row for row in own if row.messages and row.running]
    return next(iter(running + own), None)


def _start_model_process(launch: Launch) -> None:
    if not launch.demo:
        model_socket.connect_or_start(config.for_screen(launch).idle_minutes).close()


def workbench(arguments: Namespace, early: "EarlyInput") -> int:
    from harness_tui.ui import launch

    link = _open_session(host := _host_for(arguments, early.paused), arguments, early.paused)
    # With no core to spare it would hold up the tree, so there the session starts it once the screen is up.
    if (os.cpu_count() or 1) > _BUSY_CORES:
        _start_model_process(link.launch)
    return launch.run(host, link, early)


def _attempts(host: Host, arguments: Namespace, prompt: str) -> int:
    import asyncio

    from harness_tui.clients import attempt_run
    from harness_tui.project.project import Project

    launch = _launch(arguments, _demo_folder(host) if arguments.demo else arguments.folder, arguments.sandbox or "")
    settings = config.for_screen(launch) if host.is_remote else Project(launch).settings
    sandbox = "worktree" if settings.sandbox == "local" and not arguments.sandbox else settings.sandbox
    if not sandbox.startswith(COPIES):
        raise UsageError("Each attempt needs a copy. Give --sandbox worktree, memory, container:IMAGE or k8s:IMAGE.")
    task = replace(launch, sandbox=sandbox, role="task", title=title_of(prompt))
    launches = attempts.launches(task, arguments.attempts)
    _start_model_process(launch)
    return asyncio.run(attempt_run.run(host, launches, prompt, arguments.json))


def one_shot(arguments: Namespace) -> int:
    prompt = _read_prompt(arguments.prompt, adds_stdin=arguments.print is not None)
    host = _host_for(arguments, contextlib.nullcontext)
    if arguments.attempts is not None:
        return _attempts(host, arguments, prompt)
    link = _open_session(host, arguments, contextlib.nullcontext)
    _start_model_process(link.launch)
    import asyncio

    from harness_tui.clients.oneshot import OneShot

    client = OneShot(host, link, arguments.json, fresh=not (arguments.latest or arguments.resume))
    client.images = host.images_in(arguments.prompt)  # What is piped in may be the far side's own text.
    warned = _warn_of_unread_input()
    status = asyncio.run(client.run(prompt))
    if not warned:
        _warn_of_unread_input()  # The writer of the pipe may have been slow.
    return status
