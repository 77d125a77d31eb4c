"""The widths of the panes, in a module that needs no Textual."""

import contextlib
import json

from harness_tui.errors import HarnessError
from harness_tui.paths import state_folder

ALL_THREE, WITH_DRAWER, WITHOUT_VIEWER = 160, 120, 80  # With a file open, each leaves the chat 72 columns.
LEAST = {"tree": 14, "viewer": 24, "chat": 30}
PLACEHOLDER = "Ask, or type / @ ! ?"


def chosen_width(pane: str, share: float, columns: int, room: int) -> int:
    """The width of a pane to which the person has given a share of the columns, in percent."""
    return max(min(round(share * columns / 100), room), LEAST[pane])


def first_tree_width(columns: int) -> int:
    """The tree's width while no file is open. This reads the stored widths itself, since `user_state` loads slowly."""
    if columns < WITHOUT_VIEWER:
        return 0
    with contextlib.suppress(HarnessError, OSError, ValueError, LookupError, TypeError):
        if share := json.loads((state_folder() / "layout.json").read_bytes())["tree"]:
            return chosen_width("tree", share, columns, columns - LEAST["chat"])
    return min(max(columns // 4, 24), 44)  # As `.roomy #tree` in app.tcss.
