"""The status line and the footer of keys."""

import time
from collections.abc import Container, Mapping

from harness_tui.protocol.data import Mode
from harness_tui.protocol.events import Status
from harness_tui.text import count
from harness_tui.ui import actions
from harness_tui.ui.actions import ACTIONS, Scope, key_label
from harness_tui.ui.render import cells
from harness_tui.ui.render.cells import Line
from harness_tui.ui.widgets.painted import Painted

MAX_KEYS = 6
_MODES = {"read-only": "accent", "ask": "success", "edit": "primary", "auto": "secondary", "all": "error"}


def key_hints(hints: list[tuple[str, str]], width: int, off: Container[str] = ()) -> list[Line]:
    """As many rows as it takes. Keys that are `off` do nothing yet."""
    rows: list[Line] = [[]]
    for key, word in hints:
        if rows[-1] and cells.width_of(rows[-1]) + len(key + word) + 3 > width:
            rows.append([])
        rows[-1] += [("  ", "muted")] if rows[-1] else []
        rows[-1] += [(key, "muted" if key in off else "heading"), (f" {word}", "muted")]
    return rows


class StatusBar(Painted):
    def __init__(self, keymap: Mapping[str, str]) -> None:
        super().__init__()
        self.status = Status()
        self.chosen: Mode | None = None  # Shown in place of the session's mode, until the session has it.
        self.scope: Scope = "message"
        self.tabs: Line = []
        self.waiting = ""  # A request that is taking a while.
        self.approval = ""
        self.others: Line = []  # Facts about the folder's other sessions.
        self.is_covered = False  # A dialog has the keys, and its own footer.
        self._keymap = keymap

    def _facts(self) -> Line:
        status = self.status
        running = len(status.running_jobs)
        left = max(int((status.expires_at - time.time()) / 60), 0) if status.expires_at else None
        mode = self.chosen or status.mode
        noted = f"{mode} ({status.mode_note})" if status.mode_note and mode == status.mode else mode
        place = "" if status.host and status.sandbox == "local" else status.sandbox or "starting"
        facts = [(status.host, "text"), (place, "text"), (noted, f"bold+{_MODES[mode]}")]
        branch = status.branch if len(status.branch) <= 30 else f"{status.branch[:29]}…"
        facts += [
            (self.approval, "alarm"),
            *self.others,
            (str(status.link or status.progress or self.waiting), "warning"),
        ]
        if left is not None:
            expiry = f"expires in {left // 60} h {left % 60} min".replace(" 0 h", "")
            facts.append((expiry, "text" if left > 10 else "alarm"))
        model = status.model if status.effort == "default" else f"{status.model} ({status.effort})"
        context = f"{status.context:.0%} of context" if status.context else ""
        facts += [
            (branch, "accent"),
            (count(running, "job") if running else "", "accent"),
            (model or "no model", "muted"),
            (context, "alarm" if status.context > 0.7 else "muted"),
            (f"{status.cached:.0%} cached" if status.cached else "", "muted"),
            (f"${status.cost:.2f}" if status.cost else "", "muted"),
        ]
        return [run for fact in facts if fact[0] for run in ((" · ", "muted"), fact)][1:]

    def frame(self, width: int, height: int) -> list[Line]:
        hinted = [
            a
            for a in ACTIONS.values()
            if a.hint and (a != actions.INTERRUPT or self.status.busy or self.status.awaited)
        ]
        own = [action for action in hinted if action.scope == self.scope]
        common = [action for action in hinted if action.scope == "everywhere" and not (own and action == actions.MODE)]
        chosen = sorted(own + common, key=lambda action: action != actions.INTERRUPT)[:MAX_KEYS]
        hints = [(key_label(action, self._keymap), action.hint) for action in chosen if not self.is_covered]
        return [cells.spread(self._facts(), self.tabs, width), key_hints(hints, width)[0]]
