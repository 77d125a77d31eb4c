"""Keeps the garbage collector out of heavy imports."""

import contextlib
import gc
import importlib
import threading
from collections.abc import Iterator

# Two threads that import one web of modules can each be handed a module that the other has only half run.
_one_at_a_time = threading.Lock()
_is_frozen = False


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """Pauses the collector. Imports make many objects and no garbage, so any walk over them only costs time.

    What the first block has made is never walked. A later block cannot have that, or the data of its time would leak.
    """
    global _is_frozen
    with _one_at_a_time:
        gc.disable()
        try:
            yield
        finally:
            if not _is_frozen:
                gc.freeze()
            _is_frozen = True
            gc.enable()


def load(module: str) -> None:
    """An import can take seconds, so call this in a thread."""
    with uncollected():
        importlib.import_module(module)
