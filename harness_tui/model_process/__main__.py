"""Runs the model's process. Whoever starts it hands over the listening socket."""

import asyncio
import signal
import socket
import sys
import threading

from harness_tui.fast_import import uncollected

_LONGEST_TIMER = 1e8


def main(listening: str, idle_seconds: str) -> None:
    """Each session gets a thread, so that one which blocks or computes for long holds up no other."""
    with uncollected():
        from harness_tui.model_process.server import ModelServer

    sessions, counting = 0, threading.Lock()

    def count(change: int) -> None:
        """The alarm ends the process."""
        nonlocal sessions
        with counting:
            sessions += change
            signal.setitimer(signal.ITIMER_REAL, 0 if sessions else min(float(idle_seconds), _LONGEST_TIMER))

    def serve(session: socket.socket) -> None:
        try:
            asyncio.run(ModelServer().serve(session))
        finally:
            count(-1)

    sys.setswitchinterval(0.001)  # A thread that streams waits this long for one that computes, at each system call.
    listener = socket.socket(fileno=int(listening))
    count(0)
    while True:
        session, _ = listener.accept()
        count(+1)
        threading.Thread(target=serve, args=(session,), daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
