"""Works out how to take recorded changes back, given the files as they are."""

import itertools
import posixpath
from collections.abc import Callable, Mapping, Sequence

from msgspec.structs import replace

from harness_tui.changes.undo_store import UndoStore
from harness_tui.files import UNREAD, Change, Node, is_at, is_unread, node_of, same, version
from harness_tui.formats.line_merge import is_alike, merge
from harness_tui.journal.ledger import ChangeGroup
from harness_tui.protocol.data import FileChange
from harness_tui.sandbox.base import BaseSandbox

Load = Callable[[str, Node], Node]  # Fills in the bytes of an old node at a path, if they have a backup.
_CHANGED = "it has changed since the agent left it"
NO_BACKUP = "it has no backup: there was no room for one, or it was dropped"
_OVERLAPS = "your edits overlap the agent's"
_MAX_TRIED = 20  # Deleted files that a new file is compared with.


class Reversal:
    """Goes back through the changes one event at a time, on a model of the tree."""

    def __init__(self, made: Sequence[ChangeGroup], now: Mapping[str, Node], load: Load) -> None:
        self.merged: set[str] = set()  # Paths in which the person's edits are preserved.
        self._now = now
        self._load = load
        # A node that is still the very file which is there now knows that file's path.
        self._tree = {path: node._replace(moved_from=path) for path, node in now.items()}
        self._stuck: dict[str, str] = {}
        self._first = {change.path: change for group in reversed(made) for change in group}
        self._last = {change.path: change for group in made for change in group}
        self._moved = {end for group in made for c in group if c.moved_from for end in (c.path, c.moved_from)}
        for group in reversed(self._over_dropped_versions(made)):
            self._take_back([change for change in group if not self._is_back(change.path)])

    def _over_dropped_versions(self, made: Sequence[ChangeGroup]) -> list[ChangeGroup]:
        """A later edit cannot be merged through versions that were evicted, so a file's changes then count as one."""
        chains: dict[str, list[FileChange]] = {}
        for change in (change for group in made for change in group if change.path not in self._moved):
            if not is_at(self._now.get(change.path), self._last[change.path].after):
                chains.setdefault(change.path, []).append(change)
        joined = {
            path: replace(chain[0], after=chain[-1].after)
            for path, chain in chains.items()
            if all(one.after == later.before for one, later in itertools.pairwise(chain))
            and any(one.after and not self._load(path, node_of(one.after)).has_bytes for one in chain[:-1])
        }
        return [*([change for change in group if change.path not in joined] for group in made), list(joined.values())]

    def _is_back(self, path: str) -> bool:
        """Whether the file is in its old state already, as when the person has put it back by hand."""
        now = self._now.get(path)
        was_left_so = is_at(now, self._last[path].after)
        return path not in self._moved and not was_left_so and is_at(now, self._first[path].before)

    def _take_back(self, group: list[FileChange]) -> None:
        by_path = {change.path: change for change in group}
        carried: dict[str, Node] = {}
        for change in group:
            if source := by_path.get(change.moved_from):
                self._plan_move(change, source, carried)
        emptied = {c.path for c in group if c.moved_from in carried}
        for change in group:
            if change.path in self._stuck:
                continue
            if change.path in carried:
                back: Node | str | None = carried[change.path]
            elif change.path in emptied:
                back = self._recorded(change)
            else:
                back = self._before(change, self._tree.get(change.path))
            if isinstance(back, str):
                self._stuck[change.path] = back
            elif back:
                self._tree[change.path] = back
            else:
                self._tree.pop(change.path, None)
        self._follow_renames(group)

    def _follow_renames(self, group: list[FileChange]) -> None:
        """A file that was moved and rewritten at once was recorded as deleted and made. Later edits go back with it."""
        moved = {change.moved_from for change in group}
        made = [c for c in group if not c.before and not c.moved_from and self._stuck.get(c.path) == _CHANGED]
        deleted = [c for c in group if not c.after and c.path not in moved and c.path not in self._stuck]
        for new in made:
            named_alike = [old for old in deleted if posixpath.basename(old.path) == posixpath.basename(new.path)]
            if source := self._carry_edits(new, (named_alike or deleted)[:_MAX_TRIED]):
                deleted.remove(source)

    def _carry_edits(self, new: FileChange, candidates: list[FileChange]) -> FileChange | None:
        """Merges later edits of `new` into the first similar candidate that takes them, and returns that candidate."""
        now = self._tree.get(new.path)
        if not (candidates and new.after and now and now.data and new.after.kind == now.kind == "file"):
            return None
        if not (base := self._load(new.path, node_of(new.after)).data):
            return None
        for old in candidates:
            restored = self._tree.get(old.path)
            if not restored or restored.kind != "file":
                continue
            theirs = self._load(old.path, restored).data
            if theirs and is_alike(base, theirs) and (data := merge(base, now.data, theirs)):
                self._tree[old.path] = Node("file", restored.mode, data, modified=now.modified)
                del self._tree[new.path], self._stuck[new.path]
                self.merged.add(old.path)
                return old
        return None

    def _plan_move(self, change: FileChange, source: FileChange, carried: dict[str, Node]) -> None:
        """A file goes back with whatever has been written to it since."""
        node = self._tree.get(change.path)
        is_there = node and change.after and node.kind == change.after.kind
        taken = not source.moved_from and not is_at(self._tree.get(source.path), source.after)
        if change.path in self._stuck:
            self._stuck.setdefault(source.path, f"it was moved to {change.path}, which is left alone")
        elif is_there and (taken or source.path in self._stuck):
            self._stuck.setdefault(source.path, _CHANGED)
            self._stuck[change.path] = f"it was moved from {source.path}, where there is now another file"
        elif node and is_there:
            if source.before and change.after and node.mode == change.after.mode != source.before.mode:
                node = node._replace(mode=source.before.mode)
            carried[source.path] = node

    def _before(self, change: FileChange, node: Node | None) -> Node | str | None:
        """What to put in the node's place, or why the change cannot be taken back."""
        before, after = change.before, change.after
        if is_at(node, after):
            if node and before and after and (before.kind, before.digest) == (after.kind, after.digest):
                return node._replace(mode=before.mode)
            return self._recorded(change)
        if is_at(node, before) or (node and before and node.kind == before.kind == "folder"):
            return node
        if node and after and node.kind == after.kind == "folder":
            return self._recorded(change)
        if not (node and before and after and node.kind == before.kind == after.kind == "file"):
            return _CHANGED
        mode = before.mode if node.mode == after.mode else node.mode
        if before.digest == after.digest or is_at(node._replace(mode=before.mode), before):
            return node._replace(mode=mode)
        if is_at(node._replace(mode=after.mode), after):
            old = self._recorded(change)
            return old and old._replace(mode=mode)
        base, ours, theirs = (self._load(change.path, side).data for side in (node_of(after), node, node_of(before)))
        if base is None or ours is None or theirs is None:
            return _CHANGED
        if (data := merge(base, ours, theirs)) is None:
            return _OVERLAPS
        self.merged.add(change.path)
        return Node("file", mode, data, modified=node.modified)

    def changes(self) -> list[Change]:
        wanted = {path: self._as_it_can_be_made(path, node) for path, node in self._tree.items()}
        leaving = {node.moved_from for node in wanted.values()}
        found = []
        for path in sorted(self._first):
            now, node = self._now.get(path), wanted.get(path)
            if node and node.moved_from:
                found.append(Change(path, now, node))
            elif path in leaving or not same(now, node):
                node = node and self._load(path, node)
                only_mode = path not in leaving and node and now and same(now, node._replace(mode=now.mode))
                lacks_bytes = node and not node.has_bytes and not only_mode
                found.append(Change(path, now, node, NO_BACKUP if lacks_bytes else ""))
            elif path in self._stuck:
                node = self._recorded(self._first[path])
                found.append(Change(path, now, node and self._load(path, node), self._stuck[path]))
        return found

    def _as_it_can_be_made(self, path: str, node: Node) -> Node:
        """A rename cannot change a mode, so a file that needs both is written anew."""
        if not node.moved_from:
            return node
        needs_both = node.kind == "file" and node.data is not None and node.mode != self._now[node.moved_from].mode
        return node._replace(moved_from="") if needs_both or node.moved_from == path else node

    def _recorded(self, change: FileChange) -> Node | None:
        """The old side of a change. A large file's backup may be listed by its old path, so it is looked up at once."""
        if change.before is None:
            return None
        node = node_of(change.before)._replace(modified=change.modified)
        return self._load(change.path, node) if is_unread(change.before) else node

    def already_back(self) -> list[str]:
        return sorted(filter(self._is_back, self._first))

    def partial(self) -> list[str]:
        """The paths where the way back stops at one of the person's edits."""
        return sorted(path for path in self._stuck if not same(self._now.get(path), self._tree.get(path)))


def loader(undo_store: UndoStore) -> Load:
    def load(path: str, node: Node) -> Node:
        stored = None if node.data is not None or node.pieces else undo_store.node(version(node), path)
        return node._replace(data=stored.data, pieces=stored.pieces, why_unread=stored.why_unread) if stored else node

    return load


def renewed(sandbox: BaseSandbox, changes: list[Change]) -> list[Change]:
    """Files get the present time, in their old order, so that builds of the newer versions count as stale.

    An ignored file keeps its time, or an old build would pass for new. So does a large file, known by its time.
    """
    renewed = []
    for change in sorted(changes, key=lambda change: change.after.modified if change.after else 0):
        after = change.after
        if after and not after.digest.startswith(UNREAD) and not sandbox.ignored(change.path):
            change = change._replace(after=after._replace(modified=0))
        renewed.append(change)
    return renewed
