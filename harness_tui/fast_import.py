"""Keeps the garbage collector out of heavy imports."""

import contextlib
import gc
import importlib
import threading
from collections.abc import Iterator

# Two threads that import one web of modules can each be handed a module that the other has only half run.
_one_at_a_time = threading.Lock()


@contextlib.contextmanager
def uncollected() -> Iterator[None]:
    """Pauses the collector. Imports make many objects and no garbage, so any walk over them only costs time."""
    with _one_at_a_time:
        gc.disable()
        try:
            yield
        finally:
            gc.freeze()
            gc.enable()


def load(module: str) -> None:
    """An import can take seconds, so call this in a thread."""
    with uncollected():
        importlib.import_module(module)
