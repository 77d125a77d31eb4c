"""Runs a session. The client that starts it hands over the lock and the listening socket."""

import contextlib
import gc
import os
import signal
import socket
import sys

from harness_tui.fast_import import uncollected

# A snapshot makes an object for each file. With Python's default of 700, the collector walks them again and again.
_OBJECTS_PER_COLLECTION = 20_000


def main(session_id: str, lock: str, listening: str, launch: str) -> None:
    listener = socket.socket(fileno=int(listening))
    first = listener.accept()[0]  # That client has connected already.
    with uncollected():
        import asyncio

        import msgspec

        from harness_tui.clock import Clock
        from harness_tui.paths import is_far_side
        from harness_tui.protocol import wire
        from harness_tui.protocol.data import Launch
        from harness_tui.session.server import SessionServer
        from harness_tui.store import catalog, locks

    if is_far_side():
        locks.acquire(f"{sys.prefix}/lock", shared=True)  # A later installation leaves this one while it is in use.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    asked = msgspec.convert(wire.parse(os.fsencode(launch)), Launch)
    if sys.platform == "linux" and (asked.role or catalog.summary(session_id).role) == "task":
        with contextlib.suppress(OSError):  # A task gets its full share of the processor, but preempts nobody.
            os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
    loop, server = asyncio.new_event_loop(), SessionServer(session_id, int(lock), listener, Clock())
    loop.add_signal_handler(signal.SIGTERM, server.close)
    loop.run_until_complete(server.run(asked, first))
    # All is saved by now. A normal exit would wait for any thread that is still importing a library.
    sys.stderr.flush()
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
