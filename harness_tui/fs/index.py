"""Lists a folder tree on this machine, reading again only the folders that have changed."""

import contextlib
import itertools
import operator
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from harness_tui.errors import SandboxError
from harness_tui.files import MAX_ENTRIES, Listing
from harness_tui.fs import disk, ignore, snapshot_worker
from harness_tui.fs.folder_events import FolderEvents
from harness_tui.fs.ignored_secrets import IgnoredSecrets
from harness_tui.git import ignore_rules
from harness_tui.policy.paths import LEADS_TO_PROTECTED, is_secret
from harness_tui.process import opened
from harness_tui.protocol.data import FolderEntry
from harness_tui.text import parents

T = TypeVar("T")


class _ListedFolder(NamedTuple):
    path: str
    stamp: int | None
    has_rules: bool
    names: list[str]
    folders: list[str]  # Not ignored.
    ignored: list[str]  # The subfolders that are ignored.
    listing: Listing
    protected: list[str]

    @property
    def shape(self) -> object:
        return self.has_rules, self.folders, self.ignored

    @property
    def has_sensitive(self) -> bool:
        return bool(self.listing.secrets or self.listing.specials or self.protected)


class SensitivePaths(NamedTuple):
    """The paths that confinement must hide or protect. Much quicker to gather than a list of every file."""

    secrets: list[str]  # Without links, whose targets are judged where they lie.
    specials: list[str]
    protected: list[str]
    complete: bool


class _Walked(NamedTuple):
    """The folders of the last full walk, laid out so that checking them for changes is cheap."""

    folders: list[_ListedFolder]
    paths: list[bytes]
    stamps: list[int | None]
    with_rules: list[str]
    ignored: list[str]
    with_sensitive: set[int]  # Indexes into `folders`.
    entries: int

    @property
    def complete(self) -> bool:
        return self.entries < MAX_ENTRIES


class Index:
    def __init__(self, root: str, original: str = "") -> None:
        """If `root` is a copy, git's rules come from the repository around `original`."""
        self.root = root
        self._original = original or root
        self.git = ignore_rules.RulesCache(self._original)
        self.ignore = ignore.Ignore()
        self._folders: dict[str, _ListedFolder] = {}
        self._learned: set[str] = set()
        self._rules_changed = False
        self._lock = threading.Lock()
        self._last: tuple[list[_ListedFolder], list[str], Listing] | None = None
        self._ignored_secrets = IgnoredSecrets(root)
        self._whole: _Walked | None = None
        self._events = FolderEvents(root)

    def _rules_in(self, folder: str, names: Iterable[str]) -> bytes:
        parts = []
        for name in names:
            with contextlib.suppress(OSError, SandboxError):
                parts.append(disk.read(os.path.join(self.root, folder, name), ignore_rules.MAX_RULES)[0])
        return b"\n".join(parts)

    def _learn(self, folder: str, with_tracked: bool = True) -> None:
        for_git, own = self._rules_in(folder, ignore.git_files(folder)), self._rules_in(folder, [".ignore"])
        if self.ignore.learn(folder, for_git, own):
            self._rules_changed = True
            if self._whole or folder in self._learned:
                self.git.forget_tracked()
        self._learned.add(folder)
        is_root = not folder or os.path.lexists(f"{self._original}/{folder}/.git")
        rules = self.git.of(folder, with_tracked) if is_root else None
        self._rules_changed |= self.ignore.learn_repository(folder, rules)

    def _learn_above(self, folder: str, with_tracked: bool = True) -> None:
        for above in dict.fromkeys(["", *parents(folder), folder]):
            self._learn(above, with_tracked)

    def learn_rules(self, folder: str) -> None:
        """Brings `ignore` up to date for a folder and those above it, without a walk."""
        self._settled(lambda: self._learn_above(folder))

    def entries(self, folder: str) -> list[FolderEntry]:
        self._learn_above(folder, with_tracked=False)
        within = bool(folder) and self.ignore.path(folder, True)
        found = []
        with os.scandir(os.path.join(self.root, folder)) as entries:
            for entry in entries:
                try:
                    is_folder = entry.is_dir()
                except OSError:
                    is_folder = False
                path = f"{folder}/{entry.name}" if folder else entry.name
                found.append(FolderEntry(entry.name, is_folder, within or self.ignore.entry(path, is_folder)))
        return found

    def _read(self, folder: str, everything: bool, whole: bool) -> _ListedFolder:
        full = os.path.join(self.root, folder)
        stamp = os.stat(full).st_mtime_ns
        known = None if everything else self._folders.get(folder)
        if known and known.has_rules:
            self._learn(folder)
        if known and known.stamp == stamp and not self._rules_changed:
            return known
        trusted = None if snapshot_worker.is_fresh(stamp) else stamp
        with os.scandir(full) as scanner:
            entries = sorted(scanner, key=lambda entry: entry.name)
        has_rules = not folder or any(entry.name in (*ignore.FILES, ".git") for entry in entries)
        if self._original != self.root:  # A copy lacks each `.git`.
            has_rules |= os.path.lexists(f"{self._original}/{folder}/.git")
        if has_rules and not everything:
            self._learn(folder)
        prefix, names = os.path.join(folder, ""), [entry.name for entry in entries]
        protected = [prefix + name for name in LEADS_TO_PROTECTED.intersection(names)]
        found = _ListedFolder(folder, trusted, has_rules, names, [], [], Listing([], [], [], []), protected)
        for entry in entries:
            path = prefix + entry.name
            is_folder = entry.is_dir(follow_symlinks=False)
            wanted = whole or (entry.name != ".git" if everything else not self.ignore.entry(path, is_folder))
            if is_folder:
                (found.folders if wanted else found.ignored).append(path)
                continue
            if entry.is_symlink():
                found.listing.links.append(path)
            elif not entry.is_file():
                found.listing.specials.append(path)
                continue
            if is_secret(path):
                found.listing.secrets.append(path)
            if wanted:
                found.listing.files.append(path)
        if not everything:
            self._folders[folder] = found
        return found

    def _walk(self, start: str = "", whole: bool = False) -> Iterator[_ListedFolder]:
        if start and not whole and not start.startswith("/"):
            self._learn_above(start)
        everything = whole or start.startswith("/") or (bool(start) and self.ignore.path(start, True))
        pending, seen = [start], 0
        while pending and seen < MAX_ENTRIES:
            try:
                found = self._read(pending.pop(), everything, whole)
            except OSError:
                continue
            pending += reversed(found.folders)
            seen += len(found.names)
            yield found
        if not start and not whole:
            self._rules_changed = False

    def _refreshed(self, last: _Walked) -> _Walked | None:
        """`last`, with its changed folders read again. None if the whole tree must be walked again."""
        if (changed := self._events.changed(last.paths)) is None:
            if not (stamps := _stamps(self.root, last.paths)):
                return None
            changed = set(itertools.compress(itertools.count(), map(operator.ne, stamps, last.stamps)))
        if not changed:
            return last
        if not last.complete:
            return None
        now = last._replace(folders=list(last.folders), stamps=list(last.stamps))
        for at in changed:
            before = last.folders[at]
            try:
                found = self._read(before.path, everything=False, whole=False)
            except OSError:
                return None
            if self._rules_changed or found.shape != before.shape:
                return None
            now.folders[at], now.stamps[at] = found, found.stamp
            now = now._replace(
                with_sensitive=now.with_sensitive | {at} if found.has_sensitive else now.with_sensitive,
                entries=now.entries + len(found.names) - len(before.names),
            )
        return now if now.complete else None

    def _settled(self, walk: Callable[[], T]) -> T:
        """Walks a second time if the first walk met a changed ignore file, since git must then be asked again."""
        before = self.git.forgotten
        found = walk()
        return found if self.git.forgotten == before else walk()

    def _walk_all(self) -> _Walked:
        if last := self._whole:
            for folder in last.with_rules:
                self._learn(folder)
            if not self._rules_changed and (refreshed := self._refreshed(last)):
                self._whole = refreshed
                return refreshed
        folders = list(self._walk())
        self._whole = _Walked(
            folders,
            [os.fsencode(folder.path or ".") for folder in folders],
            [folder.stamp for folder in folders],
            [folder.path for folder in folders if folder.has_rules],
            [path for folder in folders for path in folder.ignored],
            {at for at, folder in enumerate(folders) if folder.has_sensitive},
            _entries(folders),
        )
        return self._whole

    def listing(self, start: str = "", whole: bool = False) -> Listing:
        """The same object comes back for as long as nothing has changed, so callers can cache by it."""
        with self._lock:
            if start or whole:
                return _merged(self._settled(lambda: list(self._walk(start, whole))), [])
            walked = self._settled(self._walk_all)
            secrets, last = self._ignored_secrets.below(walked.ignored), self._last
            is_same = last and len(last[0]) == len(walked.folders) and all(map(operator.is_, last[0], walked.folders))
            if not (last and is_same and last[1] == secrets):
                last = self._last = walked.folders, secrets, _merged(walked.folders, secrets)
            return last[2]

    def sensitive_paths(self) -> SensitivePaths:
        with self._lock:
            walked = self._settled(self._walk_all)
            found = SensitivePaths(self._ignored_secrets.below(walked.ignored), [], [], walked.complete)
        for folder in (walked.folders[at] for at in sorted(walked.with_sensitive)):
            found.secrets.extend(set(folder.listing.secrets).difference(folder.listing.links))
            found.specials.extend(folder.listing.specials)
            found.protected.extend(folder.protected)
        found.secrets.sort()
        return found

    def paths(self) -> list[str]:
        """Every entry of the folders that are not ignored."""
        with self._lock:
            walked = self._settled(self._walk_all)
        return [os.path.join(folder.path, name) for folder in walked.folders for name in folder.names]


def _stamps(root: str, folders: list[bytes]) -> list[int]:
    with contextlib.suppress(OSError), opened(root, os.O_RDONLY | os.O_DIRECTORY) as fd:
        return [os.stat(folder, dir_fd=fd).st_mtime_ns for folder in folders]
    return []


def _entries(folders: list[_ListedFolder]) -> int:
    return sum(len(folder.names) for folder in folders)


def _merged(folders: list[_ListedFolder], secrets: list[str]) -> Listing:
    merged = Listing([], [*secrets], [], [], _entries(folders) < MAX_ENTRIES)
    for folder in folders:
        for gathered, part in zip(merged[:4], folder.listing[:4], strict=True):
            gathered += part
    merged.files.sort()
    return merged
