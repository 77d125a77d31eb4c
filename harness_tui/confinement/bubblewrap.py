"""Enforces a `Spec` with bubblewrap. No other file knows that program's arguments."""

import contextlib
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness_tui import process
from harness_tui.confinement import seccomp
from harness_tui.confinement.listener import Listener
from harness_tui.confinement.spec import MAX_DISK, MAX_PROCESSES, ConfinementError, Overlay, Spec, Support, View
from harness_tui.process import Sink

MAX_HIDDEN = 2000  # Each is a mount, and takes three of the 9,000 arguments that bubblewrap accepts.
PROBE_SECONDS = 10.0
_ISOLATE = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]
_EMPTY = ["--size", str(MAX_DISK // 4), "--tmpfs"]
# bash counts file sizes in KB. The kernel exempts root from the process limit, so layers count processes too.
_LIMITS = f"ulimit -u {2 * MAX_PROCESSES} -f {MAX_DISK >> 10} -c 0 2>/dev/null; "
_FIRST_WRITE = ": >/dev/null || exit; "  # It fails if the listener cannot read the command's calls.


class Bubblewrap:
    def __init__(self) -> None:
        self._program = shutil.which("bwrap") or ""

    async def probe(self, scratch: Path) -> Support:
        """Tries it, since its version says little about what the kernel allows."""
        if sys.platform != "linux" or not seccomp.SUPPORTED:
            return Support("confinement needs Linux on x86-64 or Arm64")
        if not self._program:
            return Support("bubblewrap is not installed", "sudo apt install bubblewrap")
        lower, upper, work = (tempfile.mkdtemp(dir=scratch) for _ in range(3))
        start = [self._program, "--ro-bind", "/", "/", *_ISOLATE]
        overlay = _workspace(View(lower, lower, overlay=Overlay(upper, work)))
        if (await process.output_of([*start, *overlay, "mkdir", f"{lower}/made"], PROBE_SECONDS))[0]:
            return Support(overlay=True)
        said = bytearray()
        # A time-out shows only that the machine is busy. If it really cannot start, each command finds that out.
        if await process.run_process([*start, "true"], said.extend, PROBE_SECONDS) in (0, None):
            return Support()
        apparmor = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").exists()
        setting = "kernel.apparmor_restrict_unprivileged_userns=0" if apparmor else "user.max_user_namespaces=15000"
        cause = said.decode(errors="replace").strip()
        return Support(f"bubblewrap cannot start here ({cause})", f"sudo sysctl -w {setting}")

    async def run(
        self,
        spec: Spec,
        command: str,
        sink: Sink,
        timeout: float | None,
        fds: Sequence[int] = (),
        started: Callable[[int], None] | None = None,
        listener: Listener | None = None,
    ) -> int | None:
        complaint = bytearray()

        def take(chunk: bytes) -> None:
            complaint.extend(chunk[: 400 - len(complaint)])
            sink(chunk)

        walls = seccomp.walls(unix_sockets=bool(spec.network))
        with process.memory_file(walls) as rules, process.memory_file(b"") as witness:

            def has_started() -> bool:
                return bool(os.fstat(witness).st_size)

            # The shell says that the walls stand before the command starts, so no command can pose as a failure.
            prelude = f"echo >&{witness}; exec {witness}>&-; {_FIRST_WRITE}{_LIMITS if spec.caps_files else ''}"
            with process.bash(command, prelude) as (bash, own):
                argv = [*_joining(spec), self._program, *_walls(spec), "--seccomp", str(rules), "--", *bash]
                cwd, env, fds = spec.workspace.source, spec.environment, [rules, witness, *own, *fds]
                prepare = listener.install if listener else None
                async with listener.listening(has_started) if listener else contextlib.nullcontext():
                    code = await process.run_process(
                        argv, take, timeout, cwd=cwd, env=env, fds=fds, started=started, prepare=prepare
                    )
            if code is not None and not has_started():
                raise ConfinementError(complaint.decode(errors="replace").strip() or f"bubblewrap ended with {code}")
        return code

    def in_new_network(self) -> list[str]:
        """The start of a command line that has a network of its own, and all else as it is."""
        return [self._program, "--unshare-user", "--unshare-net", "--dev-bind", "/", "/", "--"]

    def without_walls(self, view: View, directory: str) -> list[str]:
        """The start of a command line that has this view, and all else as it is."""
        return [self._program, "--dev-bind", "/", "/", *_workspace(view), "--chdir", directory, "--"]


def _joining(spec: Spec) -> list[str]:
    if not spec.network:
        return []
    if not (nsenter := shutil.which("nsenter")):
        raise ConfinementError("nsenter, from util-linux, is not installed")
    return [nsenter, "--preserve-credentials", f"--user={spec.network.user}", f"--net={spec.network.net}", "--"]


def _walls(spec: Spec) -> list[str]:
    mounts = {place: ["--tmpfs", place] for place in spec.locked}
    mounts |= {path: _readable(path) for path in spec.readable}
    mounts |= {place: [*_EMPTY, place] for place in spec.empty}
    mounts |= {place: ["--bind", source, place] for place, source in spec.writable.items()}
    argv = [*_ISOLATE, *(["--share-net"] if spec.network else []), *_EMPTY, "/dev/shm", "--remount-ro", "/dev"]
    for place in sorted(mounts):  # A folder goes before what is mounted inside it.
        argv += mounts[place]
    argv += _workspace(spec.workspace)
    for path in spec.guarded:
        argv += ["--ro-bind-try", *(os.path.join(top, path) for top in spec.workspace[:2])]
    argv += _hidden(spec)
    for place in (*spec.locked, "/"):
        argv += ["--remount-ro", place]
    return [*argv, "--chdir", spec.workspace.place]


def _readable(path: str) -> list[str]:
    if os.path.dirname(path) == "/" and os.path.islink(path):
        return ["--symlink", os.readlink(path), path]
    return ["--ro-bind-try", path, path]


def _workspace(view: View) -> list[str]:
    if view.overlay:
        argv = ["--overlay-src", view.source, "--overlay", *view.overlay, view.place]
    else:
        argv = ["--bind" if view.writable else "--ro-bind", view.source, view.place]
    for name, source in view.borrowed.items():
        argv += ["--ro-bind", source, os.path.join(view.place, name)]
    return argv


def _hidden(spec: Spec) -> Iterator[str]:
    """A device on a mount without devices cannot be opened, so reading /dev/null there fails outright."""
    for path, stand_in in spec.hidden.items():
        target = os.path.join(spec.workspace.place, path)
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(os.lstat(os.path.join(spec.workspace.source, path)).st_mode):
                yield from ("--tmpfs", target, "--remount-ro", target)
            else:
                yield from ("--ro-bind", stand_in or "/dev/null", target)
