"""Stops bubblewrap from mounting at a link that a confined command made, which could lead outside."""

import asyncio
import contextlib
import os
import threading
from collections.abc import Iterator

from harness_tui.confinement.limits import ConfinementError, Limits

_mounting: set[object] = set()
_changed = threading.Condition()


def are_in_use() -> bool:
    return bool(_mounting)


def wait_until_free() -> None:
    """A listener calls this before it lets a write go on, so that no job can make a link after the check."""
    with _changed:
        _changed.wait_for(lambda: not _mounting)


@contextlib.contextmanager
def held(limits: Limits, until_readable: int) -> Iterator[None]:
    loop, ticket = asyncio.get_running_loop(), object()

    def release() -> None:
        loop.remove_reader(until_readable)
        with _changed:
            _mounting.discard(ticket)
            _changed.notify_all()

    _mounting.add(ticket)
    try:
        loop.add_reader(until_readable, release)
        _check(limits)
        yield
    finally:
        release()


def _check(limits: Limits) -> None:
    view = limits.workspace
    inner = [os.path.join(view.place, path) for path in (*view.borrowed, *limits.protected, *limits.hidden)]
    points = {view.place, *limits.readable, *limits.writable, *limits.empty, *limits.locked, *inner}
    points.update(limits.given, limits.layers)
    own = {place: source for place, source in limits.writable.items() if place != source}  # The /tmp and the caches.
    borrowed = {os.path.join(view.place, name): source for name, source in view.borrowed.items()}
    sources = {**limits.writable, **borrowed, view.place: view.source}
    for point in points:
        above = os.path.dirname(point)
        while above.strip("/") and above not in points:
            above = os.path.dirname(above)
        if above in sources and (link := _first_link(sources[above], os.path.relpath(point, above))):
            if above not in own:
                raise ConfinementError(f"{link} is a link, at a place where something has to be mounted")
            os.unlink(link)


def _first_link(folder: str, path: str) -> str:
    for name in path.split("/"):
        if os.path.islink(folder := f"{folder}/{name}"):
            return folder
    return ""
