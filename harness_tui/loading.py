"""Keeps the garbage collector out of heavy imports."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """Importing makes many objects and no garbage, so walking them, now or in any later collection, only costs time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
