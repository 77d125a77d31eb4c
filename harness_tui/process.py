"""Runs a process on this machine, streams its output, and ends all that it started."""

import asyncio
import contextlib
import ctypes
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from harness_tui.background import wait_at_most
from harness_tui.errors import SandboxError
from harness_tui.paths import OWN_FILES
from harness_tui.providers import KEY_VARIABLES

Sink = Callable[[bytes], None]
# Nothing may wait for a terminal that is not there.
UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "false"),
    "GIT_TERMINAL_PROMPT": "0",
    "SSH_ASKPASS_REQUIRE": "never",
    "DEBIAN_FRONTEND": "noninteractive",
    "PYTHONUNBUFFERED": "1",
    "TERM": "dumb",
    "CDPATH": "",
}
# The descriptor closes when this process dies, however it dies, and the group then ends itself.
_END_WITH_US = "( (read -u {0} _; kill -9 0) >/dev/null 2>&1 & ); exec {0}<&-; "
_PIDFD_OPEN = 434
_lifeline: list[int] = []


def environment(pass_env: Sequence[str]) -> dict[str, str]:
    inherited = {name: value for name, value in os.environ.items() if name not in KEY_VARIABLES or name in pass_env}
    inherited.pop(OWN_FILES, None)  # A command that starts this program is not on the far side of anything.
    return inherited | UNATTENDED


def require(program: str, purpose: str) -> str:
    if path := shutil.which(program):
        return path
    raise SandboxError(f"{program} is needed for {purpose}, and is not on PATH. Install it and start again.")


def descendants(pid: int) -> list[int]:
    """The ids of a process's children, their children, and so on. Empty where there is no /proc."""
    found = [pid]
    for parent in found:
        with contextlib.suppress(OSError):
            for task in os.listdir(f"/proc/{parent}/task"):
                found += map(int, Path(f"/proc/{parent}/task/{task}/children").read_bytes().split())
    return found[1:]


async def until_ended(pid: int, seconds: float) -> None:
    """Waits for a process that need not be a child of this one. Only Linux can."""
    # The builds of Python from conda and uv lack `os.pidfd_open`.
    if sys.platform != "linux" or (fd := ctypes.CDLL(None).syscall(_PIDFD_OPEN, pid, 0)) < 0:
        return
    loop, ended = asyncio.get_running_loop(), asyncio.Event()
    with contextlib.suppress(TimeoutError), contextlib.ExitStack() as exits:
        exits.callback(os.close, fd)
        loop.add_reader(fd, ended.set)
        exits.callback(loop.remove_reader, fd)
        await wait_at_most(ended.wait(), seconds)


@contextlib.contextmanager
def memory_file(data: bytes) -> Iterator[int]:
    """The descriptor of a nameless file that holds these bytes."""
    import tempfile

    with tempfile.TemporaryFile() as file:
        file.write(data)
        file.seek(0)
        yield file.fileno()


@contextlib.contextmanager
def pipe() -> Iterator[tuple[int, int]]:
    ends = os.pipe()
    try:
        yield ends
    finally:
        for end in ends:
            os.close(end)


@contextlib.contextmanager
def opened(path: str | Path, flags: int, dir_fd: int | None = None) -> Iterator[int]:
    """Yields a descriptor, and closes it afterwards. A new file gets mode 0600."""
    fd = os.open(path, flags, 0o600, dir_fd=dir_fd)
    try:
        yield fd
    finally:
        os.close(fd)


def receive_descriptors(link: socket.socket, most: int) -> list[int]:
    fds = socket.recv_fds(link, 1, most)[1]
    for fd in fds:
        os.set_inheritable(fd, False)
    return fds


def field(pid: int, name: str, table: str = "status") -> str:
    """Reads a field of /proc/PID/TABLE. Raises OSError if the process has gone."""
    return Path(f"/proc/{pid}/{table}").read_text(errors="replace").partition(f"\n{name}:")[2].split()[0]


def is_readable(fd: int) -> bool:
    """Unlike `select.select`, this works for a descriptor of any number."""
    waiting = select.poll()
    waiting.register(fd, select.POLLIN)
    return bool(waiting.poll(0))


def read_and_run(fd: int) -> str:
    """A script that takes its command from a descriptor, because an argument cannot be longer than 128 KB."""
    return f'IFS= read -r -d "" -u {fd} _command; exec {fd}<&-; eval "unset _command; $_command"'


@contextlib.contextmanager
def bash(command: str, prelude: str = "") -> Iterator[tuple[list[str], list[int]]]:
    """Yields the argv that runs a command, and the descriptors to pass. `prelude` runs even after a syntax error."""
    if "\0" in command:
        raise SandboxError("A command cannot hold a NUL character.")
    if not _lifeline:
        _lifeline.extend(os.pipe())
    with memory_file(command.encode(errors="surrogateescape")) as script:
        launch = prelude + _END_WITH_US.format(_lifeline[0]) + read_and_run(script)
        yield [require("bash", "commands"), "--norc", "-c", launch, "bash"], [_lifeline[0], script]


class _ChildOfThread:
    """A process that inherits what `prepare` does to a thread. The thread stays, or bubblewrap would end with it."""

    def __init__(self, prepare: Callable[[], None], argv: Sequence[str], options: dict[str, Any]) -> None:
        started, self._ended = Future[subprocess.Popen[bytes]](), Future[int]()
        self._ended.set_running_or_notify_cancel()

        def parent() -> None:
            try:
                prepare()
                started.set_result(child := subprocess.Popen(argv, **options))
            except Exception as error:
                started.set_exception(error)
            else:
                self._ended.set_result(child.wait())

        threading.Thread(target=parent, daemon=True).start()
        self.pid = started.result().pid

    @property
    def returncode(self) -> int | None:
        return self._ended.result() if self._ended.done() else None

    async def wait(self) -> int:
        return await asyncio.wrap_future(self._ended)


async def run_process(
    argv: Sequence[str],
    sink: Sink,
    timeout: float | None,
    *,
    cwd: str = "/",
    env: Mapping[str, str] | None = None,
    fds: Sequence[int] = (),
    stdin: int = asyncio.subprocess.DEVNULL,
    started: Callable[[int], None] | None = None,
    prepare: Callable[[], None] | None = None,
) -> int | None:
    """`prepare` runs in a thread that does nothing else but start the process."""
    if not os.path.isdir(cwd):
        raise SandboxError(f"The workspace {cwd} no longer exists. Create it again, or start in another folder.")
    loop = asyncio.get_running_loop()
    reading, writing = os.pipe()
    os.set_blocking(reading, False)

    def drain() -> bool:
        try:
            chunk = os.read(reading, 1 << 16)
        except BlockingIOError:
            return False
        if chunk:
            sink(chunk)
        else:
            loop.remove_reader(reading)
        return bool(chunk)

    process: _ChildOfThread | asyncio.subprocess.Process | None = None
    options: dict[str, Any] = {"cwd": cwd, "env": env, "pass_fds": fds, "start_new_session": True}
    options |= {"stdin": stdin, "stdout": writing, "stderr": writing}
    try:
        try:
            if prepare:
                process = _ChildOfThread(prepare, argv, options)
            else:
                process = await asyncio.create_subprocess_exec(*argv, **options)
        finally:
            os.close(writing)
        if started:
            started(process.pid)
        loop.add_reader(reading, drain)
        code = await wait_at_most(process.wait(), timeout)
        return code if code >= 0 else 128 - code
    except TimeoutError:
        return None
    finally:
        if process:
            # A child in a group of its own is still found while its parent lives.
            for pid in [-process.pid, *(descendants(process.pid) if process.returncode is None else ())]:
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL)
        # Bounded, since a daemon that left the group may write for ever.
        for _ in range(32):
            if not drain():
                break
        loop.remove_reader(reading)
        os.close(reading)
        if process:
            await process.wait()


async def output_of(
    argv: Sequence[str], timeout: float = 60, stdin: int = asyncio.subprocess.DEVNULL
) -> tuple[bool, str]:
    """Whether a helper program succeeded, and what it printed."""
    chunks: list[bytes] = []
    code = await run_process(argv, chunks.append, timeout, stdin=stdin)
    text = b"".join(chunks).decode(errors="replace").strip()
    return code == 0, text if code is not None else f"{text} (no answer in {timeout:g} s)".strip()
