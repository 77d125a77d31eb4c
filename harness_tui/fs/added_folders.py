"""The further folders that a session works in. Each is named by its path from the workspace, such as `../lib`."""

import os

from harness_tui.files import Listing
from harness_tui.fs.index import Index
from harness_tui.policy.paths import inside


class AddedFolders:
    def __init__(self, workspace: str) -> None:
        self._workspace = workspace
        self.indexes: dict[str, Index] = {}  # By name.
        self._merged: tuple[list[Listing], Listing] | None = None

    def set(self, folders: tuple[str, ...]) -> None:
        names = {os.path.relpath(folder, self._workspace): folder for folder in folders}
        self.indexes = {name: self.indexes.get(name) or Index(folder) for name, folder in names.items()}

    @property
    def roots(self) -> dict[str, str]:
        """Each folder's real path, by its name."""
        return {name: index.root for name, index in self.indexes.items()}

    @property
    def present(self) -> list[str]:
        """The real paths of those that have not been moved away."""
        return [root for root in self.roots.values() if os.path.isdir(root) and os.path.realpath(root) == root]

    def name_of(self, real: str) -> str | None:
        """None unless the path lies in one of the folders."""
        is_added = any(inside(index.root, real) for index in self.indexes.values())
        return os.path.relpath(real, self._workspace) if is_added else None

    def split(self, path: str) -> tuple[str, str]:
        """The name of the folder that holds a path, and the path from there. The name is empty if none does."""
        name = next((name for name in self.indexes if f"{path}/".startswith(f"{name}/")), "")
        return name, path[len(name) + 1 :] if name else path

    def listing(self, own: Listing) -> Listing:
        """The workspace's listing with theirs. Like an index, this returns the same object until a change. Blocks."""
        if not self.indexes:
            return own
        parts = [own, *(index.listing() for index in self.indexes.values())]
        if not self._merged or list(map(id, parts)) != list(map(id, self._merged[0])):
            named = [part.below(name) for name, part in zip(("", *self.indexes), parts, strict=True)]
            files, secrets, links, specials = ([path for part in named for path in part[:4][at]] for at in range(4))
            self._merged = parts, Listing(files, secrets, links, specials, all(part.complete for part in parts))
        return self._merged[1]
