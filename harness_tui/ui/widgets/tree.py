"""The file tree. It holds only the folders that are open."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from textual import events
from textual.binding import Binding
from textual.message import Message

from harness_tui.protocol.data import FolderEntry, Mark
from harness_tui.text import parents
from harness_tui.ui.actions import bindings
from harness_tui.ui.render import cells
from harness_tui.ui.render.cells import Line
from harness_tui.ui.render.sheets import Sheet
from harness_tui.ui.widgets.pager import MOVES, Pager
from harness_tui.ui.widgets.painted import set_titles


class Item(NamedTuple):
    path: str
    entry: FolderEntry
    problem: bool = False


class _Items(Sheet):
    def __init__(self, tree: "FileTree", items: list[Item]) -> None:
        self._tree = tree
        self.items = items
        self.height = len(items)

    def row(self, y: int) -> Line:
        (path, entry, problem), tree = self.items[y], self._tree
        indent = "  " * len(tree.above(path))
        mark = None if problem else tree.shown_marks.get(path)
        role = "warning" if problem else mark or ("muted" if entry.ignored else "text")
        sign = ("▾ " if tree.is_open(path) else "▸ ") if entry.is_folder else "  "
        name = [(indent + sign, "muted"), (entry.name, f"{role}+bold" if path == tree.current else role)]
        return cells.spread(name, [(mark, mark)] if mark else [], self.width)


class FileTree(Pager, can_focus=True):
    BINDINGS = [*MOVES, Binding("enter,space", "choose", priority=True), *bindings("tree")]
    has_cursor = True

    class Toggled(Message):
        pass

    @dataclass
    class Chosen(Message):
        path: str

    def __init__(self) -> None:
        super().__init__(id="tree")
        self.opened = {""}
        self.listings: dict[str, list[FolderEntry] | str] = {}  # A string says why a folder cannot be listed.
        self.marks: dict[str, Mark] = {}
        self.shown_marks: dict[str, Mark] = {}
        self._marked: dict[str, dict[str, FolderEntry]] = {}  # By folder, the entries that lead to a mark.
        self.changed_only = False
        self.current = ""
        self._items: list[Item] = []
        self._wanted = ""
        set_titles(self, "Files")

    @property
    def item(self) -> Item | None:
        return self._items[self.cursor] if self.cursor < len(self._items) else None

    def above(self, path: str) -> list[str]:
        """The folders of the tree that hold a path. An added folder, such as `../lib`, is one entry at the top."""
        if not path.startswith("../"):
            return parents(path)
        tops = [entry.name for entry in self.listings.get("", ()) if isinstance(entry, FolderEntry)]
        top = next((name for name in tops if f"{path}/".startswith(f"{name}/")), "")
        return [folder for folder in parents(path) if len(folder) >= len(top)]

    def is_open(self, path: str) -> bool:
        return self.changed_only or path in self.opened

    def folders(self) -> list[str]:
        return sorted(path for path in self.opened if self.opened.issuperset(self.above(path)))

    def reveal(self, path: str) -> None:
        self.current = self._wanted = path
        self.opened.update(self.above(path))
        self.rebuild()

    def set_marks(self, marks: dict[str, Mark]) -> None:
        self.marks, self.shown_marks, self._marked = marks, dict(marks), {}
        for path, mark in marks.items():
            for folder, node in itertools.pairwise(("", *self.above(path), path)):
                name = node.removeprefix(f"{folder}/")
                self._marked.setdefault(folder, {})[name] = FolderEntry(name, node != path)
                self.shown_marks[node] = mark if self.shown_marks.get(node, mark) == mark else "M"
        self.rebuild()

    def rebuild(self) -> None:
        here = self.item.path if self.item else ""
        self._items = []
        self._add("")
        wanted = next((y for y, item in enumerate(self._items) if item.path == self._wanted), None)
        self.cursor = next((y for y, item in enumerate(self._items) if item.path == here), self.cursor)
        self.show(_Items(self, self._items), keep_place=True)
        if wanted is not None:
            self._wanted = ""
            self.go_to(wanted)
        changed = f" · {len(self.marks):,} changed" if self.marks or self.changed_only else ""
        set_titles(self, f"Files{changed}", "changed only" if self.changed_only else "")

    def _add(self, folder: str) -> None:
        listing = [] if self.changed_only else self.listings.get(folder, [])
        prefix = f"{folder}/" if folder else ""
        if isinstance(listing, str):
            if folder not in self._marked:
                self._items.append(Item(prefix, FolderEntry(listing), problem=True))
            listing = []
        if extra := self._marked.get(folder):
            names = {entry.name for entry in listing}
            if missing := [entry for name, entry in extra.items() if name not in names]:
                listing = sorted(
                    listing + missing,
                    key=lambda entry: (entry.name.startswith("../"), not entry.is_folder, entry.name.casefold()),
                )
        for entry in listing:
            self._items.append(Item(path := prefix + entry.name, entry))
            if entry.is_folder and self.is_open(path):
                self._add(path)

    def action_choose(self) -> None:
        item = self.item
        if item and item.entry.is_folder:
            self.opened ^= {item.path}
            self.rebuild()
            self.post_message(self.Toggled())
        elif item and not item.problem:
            self.post_message(self.Chosen(item.path))

    def action_sideways(self, direction: int) -> None:
        if not (item := self.item):
            return
        is_open = item.entry.is_folder and item.path in self.opened
        if is_open == (direction < 0):
            self.action_choose()
        elif direction < 0:
            parent = "".join(self.above(item.path)[-1:])
            self.go_to(next((y for y, other in enumerate(self._items) if other.path == parent), self.cursor))

    def on_click(self, event: events.Click) -> None:
        if (row := self.row_under(event)) is not None:
            self.go_to(row)
            self.action_choose()
