"""Notices where a command in the warm copy does not do what it would have done in the workspace."""

import contextlib
import errno
import os
import posixpath
from collections.abc import Callable, Collection

from harness_tui.confinement import calls
from harness_tui.confinement.toolchains import is_dispensable
from harness_tui.places import from_home
from harness_tui.policy.paths import is_cache
from harness_tui.sandbox.warm_copy import WarmCopy
from harness_tui.text import parents, some

# Each says what the command did, to which names.
_LEFT_OUT = "it reads {}, which the copy leaves out"
_CHANGES_LEFT_OUT = "it changes {}, which the copy leaves out"
_LISTS_LEFT_OUT = "it looks through {}, which the copy leaves out"
_READS_ORIGINAL = "it reads {} at the workspace's own path, past the copy"
_WRITES_ORIGINAL = "it was kept from writing {} at the workspace's own path"
_WRITES_OUTSIDE = "it was kept from writing {}, outside the workspace"
_REPOSITORY_ABOVE = "it looks for {}, which lies above the copy"
_NAMES_COPY = "the copy's own path stays in {}"
_KEPT_FROM = "it was kept from {}"


def _below(folder: str, path: str) -> str | None:
    """For paths that are normal already. The folder itself gives an empty one."""
    return path[len(folder) + 1 :] if path == folder or path.startswith(f"{folder}/") else None


class CopyWatch:
    """`decide` works in the listener's thread. No wall rests on it."""

    def __init__(
        self, copy: WarmCopy, place: str, ignored: Callable[[str, bool], bool], writable: Collection[str]
    ) -> None:
        """The command sees the copy at `place`. What it writes in `writable` is no loss."""
        self.can_keep = True
        self._copy, self._relocation = copy, copy.relocation
        self._place = place
        self._ignored = ignored
        self._writable = writable
        self._is_relocated = place == copy.root
        self._gaps: dict[str, dict[str, None]] = {}
        self._changed: set[str] = set()
        self._relisted: set[str] = set()  # The folders that have gained or lost an entry.

    @property
    def gaps(self) -> list[str]:
        return [words.format(some(list(names))) for words, names in self._gaps.items()]

    def trouble(self, reason: str) -> None:
        self._note("{}", reason)

    def _note(self, words: str, name: str) -> None:
        self._gaps.setdefault(words, {})[name or "."] = None

    def decide(self, call: calls.Call) -> int:
        match call:
            case calls.Look():
                return self._look(call.target.path, call.opens)
            case calls.Write() if call.target.found or call.action != "remove":
                self._write(call.target.path, relists=call.action not in ("write", "chmod"))
                if call.source and call.action != "link":
                    self._write(call.source.path, relists=True)
                if call.action == "write":
                    return self._look(call.target.path, opens=True)
            case calls.Blocked(kind="file"):
                self._write(call.path, relists=False)
            case calls.Blocked(kind="network" | "other"):
                self._note(_KEPT_FROM, call.doing)
        return 0

    def _write(self, full: str, relists: bool) -> None:
        if is_dispensable(full) or any(_below(folder, full) is not None for folder in self._writable):
            return
        if (path := _below(self._place, full)) is not None:
            self._changed.add(path)
            self._relisted.update([posixpath.dirname(path)] if relists else [])
            if top := self._copy.borrowed_top(path):
                self._note(_CHANGES_LEFT_OUT, top)
        elif not self._is_relocated:
            return
        elif (path := _below(self._relocation.original, full)) is None:
            self._note(_WRITES_OUTSIDE, from_home(full.removeprefix(self._relocation.prefix)))
        elif top := self._copy.borrowed_top(path):
            self._note(_CHANGES_LEFT_OUT, top)
        else:
            self._note(_WRITES_ORIGINAL, path)

    def _look(self, full: str, opens: bool) -> int:
        if (path := _below(self._place, full)) is not None:
            if opens and self._copy.holds_links(path):
                self._note(_LISTS_LEFT_OUT, path)
            elif opens and self._copy.kind(path) == "closed":
                self._note(_LEFT_OUT, path)
                return errno.EACCES
            return 0
        if _below(self._relocation.prefix, full):
            full = self._bring_beside(full.removeprefix(self._relocation.prefix), opens)
        if (path := _below(self._relocation.original, full)) is not None and self._could_differ(path, opens):
            self._note(_READS_ORIGINAL, path)
        return 0

    def _bring_beside(self, meant: str, opens: bool) -> str:
        """Links what lies above the workspace into the folders above the copy, on demand. Returns where it leads."""
        original = self._relocation.original
        names = [next((f"/{above}" for above in parents(f"{meant[1:]}/") if _below(f"/{above}", original) is None), "")]
        with contextlib.suppress(OSError):
            if opens and not names[0]:
                names = [os.path.join(meant, name) for name in os.listdir(meant)]
        for name in filter(os.path.lexists, names):
            if name.endswith("/.git"):
                # Git would take the folders above the copy for its work tree, and all else in it for deleted.
                self._note(_REPOSITORY_ABOVE, "the repository")
            else:
                with contextlib.suppress(FileExistsError):
                    os.symlink(name, self._relocation.prefix + name)
        return os.path.realpath(meant)

    def _could_differ(self, path: str, opens: bool) -> bool:
        """A source file counts even if it is the same, since a program may go by its path, as coverage does."""
        if is_cache(path) or self._copy.borrowed_top(path):
            return False
        if not self._changed.isdisjoint((*parents(path), path)):
            return True
        if opens and path in self._relisted:
            return f"{self._relocation.original}/{path}".rstrip("/") not in self._relocation.editable
        return self._copy.kind(path) not in (None, "folder") and not self._ignored(path, False)

    def changes_to_compare(self) -> dict[str, bool]:
        """Once the command has ended: the paths that it may have changed, with whether each exists. It blocks."""
        paths, was_mapped = self._copy.written(), False
        for path, exists in list(paths.items()):
            if self._copy.kind(path) not in (None, "copied", "folder"):
                self._note(_CHANGES_LEFT_OUT, self._copy.borrowed_top(path) or path)
                self.can_keep = False
                if exists:
                    del paths[path]
            elif self._is_relocated and self._relocation.prefix in f"/{path}":
                self._note(_NAMES_COPY, "a file's name")
            elif self._is_relocated and exists and self._relocation.mentions_copy(path):
                if is_cache(path):
                    del paths[path]
                elif self._relocation.map_back(path):
                    was_mapped = True
                else:
                    self._note(_NAMES_COPY, path)
        if was_mapped and any(".git/objects/" in path for path in paths):
            self._note(_NAMES_COPY, "what git has stored")
        return paths
