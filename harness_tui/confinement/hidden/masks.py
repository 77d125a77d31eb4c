"""Chooses the mask that a confined command finds in place of each hidden file, and notices which masks are read."""

import contextlib
import hashlib
import itertools
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from harness_tui.confinement.limits import MAX_HIDDEN, ConfinementError
from harness_tui.confinement.scratch import temporary_folder
from harness_tui.confinement.tool_settings import ToolSettings
from harness_tui.encoding import decode
from harness_tui.files import Stat, batches
from harness_tui.fs import disk
from harness_tui.git import discovery, work_tree
from harness_tui.git.command import GitError, LocalGit
from harness_tui.policy import credentials, logins
from harness_tui.policy.paths import inside
from harness_tui.process import opened
from harness_tui.text import parents

if TYPE_CHECKING:
    from harness_tui.fs.inotify import Reads

_LARGEST = 1 << 20
_PATHS_AT_ONCE = 500
# No line ending, which git could convert, and a token, so that no repository has such an object yet.
BLANK = f"# Hidden from confined commands by harness-tui ({os.urandom(4).hex()})".encode()
# The same as white space, for a mask that must have its file's size.
_SPACES = bytes(b" \t"[byte & 1] for byte in os.urandom(64))


class Staged(NamedTuple):
    repository: str
    path: str  # From the repository's root.
    name: str  # Of the object in the index.


class Mask(NamedTuple):
    # "tracked" is blank too, but git takes it for the staged version. With "changed", the real file differs.
    kind: Literal["closed", "blank", "tracked", "changed", "folder", "without logins", "whole"]
    content: bytes = BLANK
    mode: int = 0o644
    size: int = 0  # The content is filled up to this: git takes a file of another size for changed without a look.
    staged: Staged | None = None
    is_denied: bool = False  # By a rule, so it cannot be lent.

    @property
    def start(self) -> bytes:
        """The mask's bytes, without the NULs that pad a large mask."""
        return self.content.ljust(min(self.size, _LARGEST))

    def write_to(self, fd: int) -> None:
        os.write(fd, self.start)
        os.ftruncate(fd, max(self.size, len(self.content)))

    def closed(self) -> "Mask":
        """A mask that cannot be opened, unless git has to read it."""
        return self if self.staged or self.kind == "folder" else CLOSED

    def emptied(self) -> "Mask":
        """A mask in which no search finds anything."""
        return self._replace(content=b"") if self.kind == "blank" else self


CLOSED = Mask("closed", mode=0)


@lru_cache(maxsize=4096)
def _object_names(mask: Mask) -> tuple[str, str]:
    """The mask's object name in git, by SHA-1 and by SHA-256."""
    start, size = mask.start, max(mask.size, len(mask.content))
    hashes = hashlib.sha1(usedforsecurity=False), hashlib.sha256()
    filling = (bytes(min(_LARGEST, size - done)) for done in range(len(start), size, _LARGEST))
    for piece in itertools.chain([b"blob %d\0" % size, start], filling):
        for one in hashes:
            one.update(piece)
    return hashes[0].hexdigest(), hashes[1].hexdigest()


def without_logins(data: bytes, path: str = "") -> Mask:
    """Masks a package manager's settings: the registry stays, and its tokens are removed."""
    text = decode(data) or ""
    public = logins.without_logins(text, path)
    return Mask("without logins", data if text and public.splitlines() == text.splitlines() else os.fsencode(public))


def package_settings(settings: ToolSettings, workspace: str, is_lent: Callable[[str], bool]) -> dict[str, Mask]:
    """The person's settings files that hold a login, unless they are lent."""
    found = {path: without_logins(data, path) for path, data in settings.shown.items() if not inside(workspace, path)}
    return {path: mask for path, mask in found.items() if mask.content != settings.shown[path] and not is_lent(path)}


def with_extra_lines(settings: ToolSettings, masked: Mapping[str, Mask]) -> dict[str, Mask]:
    """The settings files that need a further line, whether the person has them or not."""
    found = {}
    for template, line in settings.for_commands(lambda manager: manager.extra_lines).items():
        mask = masked.get(path := settings.folder([template])) or Mask("whole", settings.shown.get(path, b""))
        found[path] = mask._replace(content=b"\n".join([mask.content, os.fsencode(line), b""]).lstrip())
    return found


def too_many() -> ConfinementError:
    return ConfinementError(f"the workspace has over {MAX_HIDDEN:,} secret or denied files, too many to hide")


def _tracked_in(root: str, paths: Sequence[str]) -> dict[str, Mask]:
    git = LocalGit(root)
    listed = git.run("ls-files", "-sz", "--", *paths)
    staged = {path: Staged(root, path, name) for name, path in re.findall(r"10\d+ (\w+) 0\t([^\0]*)", listed)}
    # These have no one staged version: they are in conflict, or have just left the index.
    unstaged = re.findall(r"10\d+ \w+ [123]\t([^\0]*)", listed)
    with contextlib.suppress(GitError):
        unstaged += git.paths("ls-tree", "-rz", "--name-only", "HEAD", "--", *paths)
    blank = {os.path.join(root, path): Mask("blank") for path in unstaged}
    if not staged:
        return blank
    # A project's own filter would win over ours, and make git store the mask.
    found = dict.fromkeys(work_tree.filtered(root, staged), CLOSED)
    if len(staged) > MAX_HIDDEN:
        raise too_many()
    plain = [path for path in staged if path not in found]
    changed = set(git.paths("ls-files", "-mz", "--", *plain) if plain else ())
    found |= {path: Mask("changed" if path in changed else "tracked", staged=staged[path]) for path in plain}
    return blank | {os.path.join(root, path): mask for path, mask in found.items()}


class MaskChooser:
    def __init__(self, source: str, place: str) -> None:
        """The workspace's files are at `source`, and its repository is around `place`."""
        self._source = source
        self._place = place
        self._repositories: dict[str, discovery.GitFolders | None] = {}
        self._hidden: Sequence[str] = ()
        self._walked: list[str] = []  # What is in the denied folders that are masked file by file.
        self._last: tuple[object, dict[str, Mask]] = None, {}
        self._reads: Reads | None = None

    def choose(self, secrets: Sequence[str], denied: Sequence[str]) -> dict[str, Mask]:
        """Masks for `secrets` that do hold a secret, and for the `denied` files and folders. Blocks."""
        hidden = [*secrets, *denied]
        if hidden != self._hidden or None in self._repositories.values():
            folders = {os.path.dirname(os.path.join(self._place, path)) for path in hidden}
            self._hidden, self._repositories = hidden, {folder: discovery.find_repository(folder) for folder in folders}
        indexes = sorted({f"{found.own}/index" for found in self._repositories.values() if found})
        looks = self._looks([*hidden, *indexes, *self._walked])
        if (secrets, denied, looks) != self._last[0] or any(found and found.fresh for found in looks):
            chosen, of_tops = self._chosen(secrets, denied), looks[: len(hidden) + len(indexes)]
            self._last = (secrets, denied, of_tops + self._looks(self._walked)), chosen
        return self._last[1]

    @property
    def repositories(self) -> set[str]:
        """The roots of the repositories that hold the last chosen masks."""
        return {found.root for found in self._repositories.values() if found}

    def _looks(self, paths: Sequence[str]) -> list[Stat | None]:
        return [disk.lstat(os.path.join(self._source, path)) for path in paths]

    def _chosen(self, secrets: Sequence[str], denied: Sequence[str]) -> dict[str, Mask]:
        tracked, chosen = self._tracked([*secrets, *denied]), {}
        with_tracked = {folder for path in tracked for folder in parents(path)}
        self._walked = []
        for top in denied:
            # To git, an empty folder in its place would mean that its files have been deleted.
            is_split = os.path.join(self._place, top) in with_tracked
            below = list(disk.walk(self._source, top)) if is_split else []
            self._walked += below
            for path in below if is_split else [top]:
                found = disk.lstat(os.path.join(self._source, path))
                if found and found.kind == "folder" and not is_split:
                    chosen[path] = Mask("folder", is_denied=True)
                elif found and found.kind == "file" and (mask := self._blank(path, found, tracked)):
                    chosen[path] = mask._replace(is_denied=True)
        for path in secrets:
            is_covered = any(name in chosen for name in (*parents(path), path))
            if not is_covered and (mask := self._for_secret(path, tracked)):
                chosen[path] = mask
        return chosen

    def _tracked(self, hidden: Sequence[str]) -> dict[str, Mask]:
        """An unfinished mask for each of these files that git tracks, by its absolute path."""
        grouped: dict[str, list[str]] = {}
        for path in (os.path.join(self._place, path) for path in hidden):
            if (found := self._repositories.get(os.path.dirname(path))) and found.own:
                grouped.setdefault(found.root, []).append(path)
        tracked: dict[str, Mask] = {}
        for root, paths in grouped.items():
            for batch in batches(paths, _PATHS_AT_ONCE):
                with contextlib.suppress(GitError):
                    tracked |= _tracked_in(root, batch)
        return tracked

    def _for_secret(self, path: str, tracked: Mapping[str, Mask]) -> Mask | None:
        data, found = disk.small_file(full := os.path.join(self._source, path)), disk.lstat(full)
        if data is not None and os.path.join(self._place, path) not in tracked and os.path.basename(path) == ".npmrc":
            mask = without_logins(data)
            return None if mask.content == data else mask._replace(content=mask.content + BLANK)
        if credentials.is_plain(path, data):
            return None
        return self._blank(path, found, tracked) if found else Mask("blank")

    def _blank(self, path: str, found: Stat, tracked: Mapping[str, Mask]) -> Mask | None:
        if not (mask := tracked.get(os.path.join(self._place, path))):
            return Mask("blank")
        if not mask.staged:
            return mask
        if not found.size:
            return None
        return mask._replace(content=_SPACES[: found.size], mode=found.mode & 0o777, size=found.size)

    @contextlib.contextmanager
    def made(self, masks: Mapping[str, Mask], within: Path) -> Iterator["MaskFiles"]:
        """Writes the masks to files. Each command gets its own, so that a read is known to be that command's."""
        if not masks:
            yield MaskFiles({}, {}, None)
            return
        from harness_tui.fs.inotify import Reads

        with temporary_folder(within) as folder:
            try:
                if any(mask.kind != "whole" for mask in masks.values()):
                    self._reads = self._reads or Reads()
                files = {path: f"{folder}/{number}" for number, path in enumerate(masks)}
                for path, mask in masks.items():
                    if mask.kind == "folder":
                        os.mkdir(files[path])
                        continue
                    with opened(files[path], os.O_WRONLY | os.O_CREAT) as fd:
                        mask.write_to(fd)
                        os.fchmod(fd, mask.mode)
                        os.utime(fd, (1, 1))  # Git compares a file again and again while it is as new as the index.
                mask_files = MaskFiles(masks, files, self._reads)
            except OSError as error:
                raise ConfinementError(f"its secret files could not be hidden ({error.strerror})") from error
            yield mask_files

    def close(self) -> None:
        if self._reads:
            self._reads.close()
        self._reads = None


class MaskFiles:
    def __init__(self, masks: Mapping[str, Mask], files: dict[str, str], reads: "Reads | None") -> None:
        self.masks = masks
        self.files = files
        self._reads = reads
        self._watched = {
            path: reads.watch(files[path])
            for path, mask in masks.items()
            if reads and mask.mode and mask.kind != "whole"
        }

    def object_names(self) -> set[str]:
        """The names under which git would record the masks in place of the hidden files."""
        blank = (mask for mask in self.masks.values() if mask.kind == "blank" or mask.staged)
        return {name for mask in blank for name in _object_names(mask._replace(staged=None))}

    def read(self) -> dict[str, Mask]:
        """The masks that the command has read so far."""
        reads = self._reads
        read = (path for path, number in self._watched.items() if reads and reads.was_read(number))
        return {path: self.masks[path] for path in read}
