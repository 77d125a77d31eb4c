"""Calls back once, after a delay."""

import asyncio
from collections.abc import Callable

from textual.widget import Widget


def after(widget: Widget, seconds: float, callback: Callable[[], object]) -> asyncio.TimerHandle:
    """Textual's `set_timer` never fires if the process loses the processor for longer than the delay as it starts."""
    return asyncio.get_running_loop().call_later(seconds, widget.call_next, callback)
