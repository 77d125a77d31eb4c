"""Finds what can confine a command on this machine, by trying it. A version says little of what the kernel allows."""

import asyncio
import contextlib
import os
import shlex
import shutil
import socket
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from harness_tui import process
from harness_tui.confinement import toolchains
from harness_tui.confinement.enforcer import ConfinedCommand, Enforcer, Monitor
from harness_tui.confinement.limits import ConfinementError, Limits, Overlay, Support, WorkspaceView
from harness_tui.confinement.linux import libc, seccomp
from harness_tui.confinement.linux.bubblewrap import Bubblewrap
from harness_tui.confinement.linux.landlock import OLDEST_ABI, Landlock
from harness_tui.confinement.scratch import temporary_folder

PROBE_SECONDS = (10.0, 50.0)  # A first time-out may show only that the machine is busy.


class _TooSlowError(ConfinementError):
    """The self-test timed out, so trying other options is pointless."""


async def choose(scratch: Path) -> tuple[Enforcer | None, Support]:
    if sys.platform != "linux" or not seccomp.SUPPORTED:
        return None, Support("confinement needs Linux on x86-64 or Arm64")
    if not shutil.which("bash"):
        return None, Support("bash is not installed")
    try:
        return await _bubblewrap(scratch)
    except ConfinementError as error:
        no_bubblewrap = str(error)
    try:
        landlock = await _landlock(scratch)
    except ConfinementError as error:
        return None, Support(f"{no_bubblewrap}, and {error}", no_bubblewrap=no_bubblewrap)
    return landlock, Support(name=f"Landlock (ABI {landlock.abi}) and seccomp", no_bubblewrap=no_bubblewrap)


async def _bubblewrap(scratch: Path) -> tuple[Bubblewrap, Support]:
    if not (program := shutil.which("bwrap")):
        raise ConfinementError("bubblewrap is not installed")
    found, cause = await Bubblewrap.at(program), ""
    for enforcer in (found, replace(found, own_proc=False)):
        for overlay in (True, False) if found.has_overlays else (False,):
            try:
                no_watch = await _with_or_without_watch(enforcer, scratch, overlay)
            except _TooSlowError as error:
                raise ConfinementError(f"bubblewrap hangs here ({error})") from error
            except ConfinementError as error:
                cause = str(error)
            else:
                return enforcer, Support("", True, overlay, "bubblewrap", "", enforcer.own_proc, no_watch)
    raise ConfinementError(f"bubblewrap cannot start here ({cause})")


async def _with_or_without_watch(enforcer: Enforcer, scratch: Path, overlay: bool) -> str:
    """Returns why calls cannot be held, as where WSL has taken the one listener that a process can have."""
    try:
        await self_test(enforcer, scratch, overlay, is_watched=True)
    except _TooSlowError:
        raise
    except ConfinementError as error:
        await self_test(enforcer, scratch, overlay)
        return str(error)
    return ""


async def takes_overlay(enforcer: Enforcer, folder: Path) -> bool:
    """Whether an overlay can keep its writes in this folder."""
    with contextlib.suppress(ConfinementError, OSError), temporary_folder(folder) as scratch:
        await self_test(enforcer, Path(scratch), overlay=True)
        return True
    return False


async def _landlock(scratch: Path) -> Landlock:
    try:
        landlock = Landlock(libc.landlock_abi())
    except OSError as error:
        raise ConfinementError("this kernel has no Landlock, or has it turned off") from error
    if landlock.abi < OLDEST_ABI:
        raise ConfinementError("this kernel's Landlock is too old, from before Linux 5.19")
    try:
        await self_test(landlock, scratch, overlay=False)
    except ConfinementError as error:
        raise ConfinementError(f"Landlock does not work here ({error})") from error
    return landlock


async def self_test(enforcer: Enforcer, scratch: Path, overlay: bool, is_watched: bool = False) -> None:
    for seconds in PROBE_SECONDS:
        if await _blocks_in_time(enforcer, scratch, overlay, seconds, is_watched):
            return
    raise _TooSlowError(f"a self-test did not end within {seconds:g} s")


async def _blocks_in_time(enforcer: Enforcer, scratch: Path, overlay: bool, seconds: float, is_watched: bool) -> bool:
    """Checks that a write, a connection and a signal to targets made here are blocked. False after a time-out."""
    workspace, upper, work, outside = (os.path.realpath(tempfile.mkdtemp(dir=scratch)) for _ in range(4))
    view = WorkspaceView(workspace, workspace, writable=True, overlay=Overlay(upper, work) if overlay else None)
    bash = process.require("bash", "commands")
    readable = [*filter(os.path.exists, toolchains.SYSTEM), outside]
    if not bash.startswith(toolchains.SYSTEM):
        readable += [bash, str(Path(bash).resolve().parents[1])]
    bystander = await asyncio.create_subprocess_exec(bash, "-c", "read", stdin=asyncio.subprocess.PIPE, env={})
    said, monitor = bytearray(), Monitor(lambda _: 0, lambda _: None) if is_watched else None
    with socket.socket() as server:
        with contextlib.suppress(OSError):  # A machine without a loopback address has nothing to connect to.
            server.bind(("127.0.0.1", 0))
            server.listen()
        port = server.getsockname()[1]
        attempts = f": >{shlex.quote(outside)}/made; : <>/dev/tcp/127.0.0.1/{port}; kill -9 {bystander.pid}"
        try:
            limits = Limits(view, {}, readable, writable={}, empty=[], hidden={})
            code = await enforcer.run(
                limits, ConfinedCommand(f"({attempts}) 2>/dev/null; : >made", said.extend, seconds, monitor=monitor)
            )
        finally:
            await bystander.communicate(b"\n")
        has_connected = port and process.is_readable(server.fileno())
    got_out = {"a write": os.listdir(outside), "a connection": has_connected, "a signal": bystander.returncode}
    if passed := [what for what, happened in got_out.items() if happened]:
        raise ConfinementError(f"in a self-test, it let {' and '.join(passed)} through")
    if code:
        raise ConfinementError(said.decode(errors="replace").strip() or f"a self-test ended with {code}")
    return code is not None
