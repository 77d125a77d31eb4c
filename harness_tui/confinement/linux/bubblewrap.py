"""Enforces a command's `Limits` with bubblewrap. No other file knows that program's arguments."""

import contextlib
import os
import re
import shutil
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from harness_tui import process
from harness_tui.background import uninterrupted
from harness_tui.confinement import shell
from harness_tui.confinement.enforcer import ConfinedCommand
from harness_tui.confinement.limits import (
    MAX_DISK,
    SHARED_MEMORY,
    ConfinementError,
    Layers,
    Limits,
    Namespaces,
    WorkspaceView,
)
from harness_tui.confinement.linux import mount_points, seccomp
from harness_tui.confinement.linux.listener import Listener

_ISOLATE = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--dev", "/dev"]
_END_SECONDS = 5  # A process that is stuck in the kernel, as on a lost network disk, must not hold the turn.


@dataclass(frozen=True)
class Bubblewrap:
    program: str
    has_overlays: bool = False  # From 0.11 on.
    has_sizes: bool = False  # From 0.7 on.
    own_proc: bool = True  # If a container refuses a new /proc, the machine's shows, with no way into a process.

    @classmethod
    async def at(cls, program: str) -> "Bubblewrap":
        _, usage = await process.output_of([program, "--help"])
        return cls(program, "--overlay" in usage, "--size" in usage)

    async def run(self, limits: Limits, invocation: ConfinedCommand) -> int | None:
        command, sink, timeout, fds, started, monitor = invocation
        listener = Listener(monitor) if monitor else None
        with (
            process.memory_file(seccomp.for_bubblewrap(limits.unix_sockets)) as rules,
            shell.for_command(command, limits, sink) as bash,
            mount_points.held(limits, bash.witness),
            process.memory_file(b"") as info,
        ):
            options = [*self._arguments(limits), "--seccomp", str(rules), "--info-fd", str(info)]
            argv = [*joining(limits.joins), self.program, *options, "--", *bash.argv]
            cwd, env, fds = limits.workspace.source, limits.environment, [rules, info, *bash.fds, *fds]
            prepare = listener.install if listener else None
            async with listener.listening(bash.has_started) if listener else contextlib.nullcontext():
                try:
                    code = await process.run_process(
                        argv, bash.take, timeout, cwd=cwd, env=env, fds=fds, started=started, prepare=prepare
                    )
                finally:
                    await uninterrupted(_until_namespace_ends(info))
            return bash.checked(code)

    def in_new_network(self, views: Sequence[WorkspaceView] = ()) -> list[str]:
        """The start of a command line that has a network of its own, these mounts, and all else as it is."""
        mounts = map(_workspace, views)
        return [self.program, "--unshare-user", "--unshare-net", "--dev-bind", "/", "/", *chain(*mounts), "--"]

    def unconfined(self, view: WorkspaceView, directory: str) -> list[str]:
        """The start of a command line that has this view, and all else as it is."""
        return [self.program, "--dev-bind", "/", "/", *_workspace(view), "--chdir", directory, "--"]

    def _arguments(self, limits: Limits) -> list[str]:
        empty = ["--size", str(MAX_DISK // 4), "--tmpfs"] if self.has_sizes else ["--tmpfs"]
        mounts = {place: ["--tmpfs", place] for place in limits.locked}
        mounts |= {path: _readable(path) for path in limits.readable}
        mounts |= {place: ["--ro-bind", source, place] for place, source in limits.given.items()}
        mounts |= {place: [*empty, place] for place in limits.empty}
        mounts |= {place: ["--bind", source, place] for place, source in limits.writable.items()}
        mounts |= {place: _overlay(layers, place) for place, layers in limits.layers.items()}
        network = ["--share-net"] if limits.joins and limits.joins.net else []
        argv = [*_ISOLATE, *network, *empty, SHARED_MEMORY, "--remount-ro", "/dev"]
        argv += ["--proc", "/proc"] if self.own_proc else ["--ro-bind", "/proc", "/proc"]
        for place in sorted(mounts):  # A folder goes before what is mounted inside it.
            argv += mounts[place]
        argv += _workspace(limits.workspace)
        for path in limits.protected:
            argv += ["--ro-bind-try", *(os.path.join(top, path) for top in limits.workspace[:2])]
        for place, copy in limits.copies.items():
            argv += ["--bind", copy, place]
        argv += _hidden(limits)
        for place in (*limits.locked, "/"):
            argv += ["--remount-ro", place]
        return [*argv, "--chdir", limits.workspace.place]


async def _until_namespace_ends(info: int) -> None:
    """Bubblewrap exits with the shell. The namespace's first process ends later, once the kernel has ended the rest."""
    if found := re.search(rb'"child-pid": (\d+)', os.pread(info, 4096, 0)):
        await process.until_ended(int(found[1]), _END_SECONDS)


def joining(wanted: Namespaces | None) -> list[str]:
    """The start of a command line that joins these namespaces."""
    if not wanted:
        return []
    if not (nsenter := shutil.which("nsenter")):
        raise ConfinementError("nsenter, from util-linux, is not installed")
    options = (f"--{kind}={path}" for kind, path in wanted._asdict().items() if path)
    return [nsenter, "--preserve-credentials", *options, "--"]


def _readable(path: str) -> list[str]:
    if os.path.dirname(path) == "/" and os.path.islink(path):
        return ["--symlink", os.readlink(path), path]
    return ["--ro-bind-try", path, path]


def _overlay(layers: Layers, place: str) -> list[str]:
    sources = [word for folder in layers.lower for word in ("--overlay-src", folder)]
    return [*sources, *(("--overlay", *layers.overlay) if layers.overlay else ("--tmp-overlay",)), place]


def _workspace(view: WorkspaceView) -> list[str]:
    if view.overlay:
        argv = _overlay(Layers([view.source], view.overlay), view.place)
    else:
        argv = ["--bind" if view.writable else "--ro-bind", view.source, view.place]
    for name, source in view.borrowed.items():
        place = os.path.join(view.place, name)
        argv += _workspace(WorkspaceView(source, place, name in view.opened, view.opened.get(name)))
    return argv


def _hidden(limits: Limits) -> Iterator[str]:
    """A device on a mount without devices cannot be opened, so reading /dev/null there fails outright."""
    view = limits.workspace
    for path, mask_file in limits.hidden.items():
        target, source = os.path.join(view.place, path), os.path.join(view.source, path)
        for name in (name for name in view.borrowed if path.startswith(f"{name}/")):
            source = view.borrowed[name] + path.removeprefix(name)
        with contextlib.suppress(OSError):
            if stat.S_ISDIR(os.lstat(source).st_mode) and not mask_file:
                yield from ("--tmpfs", target, "--remount-ro", target)
            else:
                yield from ("--ro-bind", mask_file or "/dev/null", target)
