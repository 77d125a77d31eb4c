"""The status line and the footer of keys."""

import time
from collections.abc import Container, Mapping

from harness_tui.protocol.data import Mode
from harness_tui.protocol.events import Status
from harness_tui.text import count
from harness_tui.ui.actions import ACTIONS, Scope, key_label
from harness_tui.ui.drawing import cells
from harness_tui.ui.drawing.cells import Line
from harness_tui.ui.widgets.painted import Painted

MAX_KEYS = 6
_MODES = {"read-only": "accent", "ask": "success", "edit": "primary", "auto": "secondary", "all": "error"}


def key_hints(hints: list[tuple[str, str]], width: int, off: Container[str] = ()) -> list[Line]:
    """As many rows as it takes. Keys that are `off` do nothing yet."""
    rows: list[Line] = [[]]
    for key, word in hints:
        if rows[-1] and cells.width_of(rows[-1]) + len(key + word) + 1 > width:
            rows.append([])
        rows[-1] += [(key, "muted" if key in off else "heading"), (f" {word}  ", "muted")]
    return rows


class StatusBar(Painted):
    def __init__(self, keymap: Mapping[str, str]) -> None:
        super().__init__()
        self.status = Status()
        self.chosen: Mode | None = None  # Shown in place of the session's mode, until the session has it.
        self.scope: Scope = "message"
        self.tabs: Line = []
        self.waiting = ""  # A request that is taking a while.
        self.question = ""
        self._keymap = keymap

    def _facts(self) -> Line:
        status = self.status
        running = sum(job.exit_code is None for job in status.jobs)
        left = max(int((status.expires_at - time.time()) / 60), 0) if status.expires_at else None
        mode = self.chosen or status.mode
        note = status.mode_note * (mode == status.mode)
        facts = [
            (status.sandbox or "starting", "text"),
            (f"{mode} ({note})" if note else mode, f"bold+{_MODES[mode]}"),
            (self.question, "alarm"),
            (self.waiting or status.link, "warning"),
            (
                "" if left is None else f"expires in {left // 60} h {left % 60} min".replace(" 0 h", ""),
                "text" if left and left > 10 else "alarm",
            ),
            (count(running, "job") * bool(running), "accent"),
            (status.model + f" ({status.effort})" * (status.effort != "default") or "no model", "muted"),
            (f"{status.context:.0%} of context" * bool(status.context), "alarm" if status.context > 0.7 else "muted"),
            (f"${status.cost:.2f}" * bool(status.cost), "muted"),
        ]
        return [run for fact in facts if fact[0] for run in ((" · ", "muted"), fact)][1:]

    def frame(self, width: int, height: int) -> list[Line]:
        own = [(a.name, a.hint) for a in ACTIONS if a.hint and a.scope == self.scope]
        common = [
            (a.name, a.hint) for a in ACTIONS if a.hint and a.scope == "everywhere" and not (own and a.name == "mode")
        ]
        chosen = [("interrupt", "interrupt")] * self.status.busy + own + common
        hints = [(key_label(name, self._keymap), word) for name, word in chosen[:MAX_KEYS]]
        return [cells.spread(self._facts(), self.tabs, width), key_hints(hints, width)[0]]
