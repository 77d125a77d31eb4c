"""The list of keys and commands."""

from collections.abc import Container, Mapping

from harness_tui.ui.actions import reference
from harness_tui.ui.dialogs.dialog import KeyDialog
from harness_tui.ui.render import cells
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.sheets import Rows


def help_dialog(keymap: Mapping[str, str], only: Container[str] | None = None) -> KeyDialog:
    def rows(width: int) -> list[Line]:
        found: list[Line] = []
        for heading, entries in reference(keymap).items():
            if only is None or heading in only:
                found += [[], [(heading, "bold")]]
                for keys, name, title in entries:
                    label = f"{keys}  {name if name.startswith('/') else ''}".strip()
                    found += cells.wrapped([(title, "text")], width, first=[(f"  {label:24}", "primary")])
        return found[1:]

    return KeyDialog("Keys and commands", Rows(rows))
