"""Starts one program as an unprivileged user, times what it draws, and counts all its processes."""

import contextlib
import itertools
import os
import signal
import subprocess
import termios
import time
from pathlib import Path

from benchmarks.programs import PROGRAMS
from tests.support.terminal import Terminal

NOBODY = 65534
UNPRIVILEGED = ["prlimit", f"--data={8 << 30}", "setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
# What a plain modern terminal answers, so that no program waits for a time-out.
ANSWERS = {b"\x1b[6n": b"\x1b[1;1R", b"\x1b[c": b"\x1b[?62c", b"\x1b]11;?": b"\x1b]11;rgb:0000/0000/0000\x1b\\"}
ANSWERS[b"\x1b]10;?"] = b"\x1b]10;rgb:ffff/ffff/ffff\x1b\\"
# Letters that no screen draws by itself.
RARE = itertools.cycle("ξψζφθ")


class Driver:
    def __init__(self, name, world, installed):
        self.name, self.world, self.installed = name, world, installed
        world.env["PATH"] = f"{installed}/harness-tui/bin:/usr/local/bin:/usr/bin:/bin"
        self.argv = PROGRAMS[name](world, installed)
        self.terminal = None
        world.model.strict = False

    def hand_over(self):
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", self.world.root], check=True)
        os.sync()

    def start(self, *arguments, stops=True):
        """Returns the time until a typed key shows. The key is typed again until then, since some programs drop it."""
        if stops:
            self.stop()
        terminal = self.terminal = Terminal([*UNPRIVILEGED, *self.argv, *arguments], self.world.env, self.world.folder)
        terminal.answers = ANSWERS
        modes = termios.tcgetattr(terminal.slave)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(terminal.slave, termios.TCSANOW, modes)
        key = next(RARE)
        for typed in range(1, 1200):
            terminal.type(key)
            if self.shows(key, timeout=0.05, required=False):
                elapsed = time.perf_counter() - terminal.started
                self._typed = typed
                return elapsed
        raise TimeoutError(f"no key showed\n{terminal.text}")

    def ready(self, *arguments):
        self.start(*arguments)
        self.settle()
        for _ in range(self._typed):
            self.terminal.press("backspace")
            time.sleep(0.005)
        self.settle()

    def shows(self, text, since=0, timeout=60, required=True):
        terminal, wanted = self.terminal, text.encode()
        with terminal.arrived:
            found = terminal.arrived.wait_for(lambda: terminal.raw.find(wanted, since) >= 0, timeout)
        if required and not found:
            raise TimeoutError(
                f"{text!r} did not show in {timeout} s\n{terminal.text if len(terminal.raw) < 3e6 else ''}"
            )
        return found

    def timed(self, action, text, timeout=60):
        since, began = len(self.terminal.raw), time.perf_counter()
        action()
        self.shows(text, since, timeout)
        return time.perf_counter() - began

    def keys(self):
        """The time that each of 120 different keys takes to show."""
        times = []
        for key in map(chr, [*range(0x410, 0x450), *range(0x100, 0x138)]):
            times.append(self.timed(lambda key=key: self.terminal.type(key), key))
            time.sleep(0.07)
        return times

    def say(self, message):
        """Enter comes apart from the text, which some programs would otherwise take for a paste."""
        self.terminal.type(message)
        time.sleep(0.4)
        self.terminal.press("enter")

    def pids(self):
        found = []
        for path in Path("/proc").glob("[0-9]*"):
            with contextlib.suppress(OSError):
                found += [int(path.name)] * (
                    f"\nUid:\t{NOBODY}\t" in (status := (path / "status").read_text()) and "zombie" not in status
                )
        return found

    def _total(self, read):
        total = 0
        for pid in self.pids():
            with contextlib.suppress(OSError, IndexError):
                total += read(pid)
        return total

    def cpu_seconds(self):
        # Linux's id for the processor clock of another process.
        return self._total(lambda pid: time.clock_gettime(~pid << 3 | 2))

    def megabytes(self):
        """Proportional set size, so that pages which its processes share count once."""
        return (
            self._total(lambda pid: int(Path(f"/proc/{pid}/smaps_rollup").read_text().split("\nPss:")[1].split()[0]))
            / 1024
        )

    def settle(self):
        """Until it has been nearly idle for a second, or for 15 s at most."""
        quiet, deadline = 0, time.monotonic() + 15
        while quiet < 4 and time.monotonic() < deadline:
            before = self.cpu_seconds()
            time.sleep(0.25)
            quiet = quiet + 1 if self.cpu_seconds() - before < 0.06 else 0

    def stop(self):
        # This runs in a process namespace of its own, so these are only processes that it started.
        assert os.getpid() == 1
        for pid in self.pids():
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        if self.terminal:
            self.terminal.close()
