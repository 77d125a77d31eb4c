"""Chooses what a confined command finds in place of each secret file, and notices which of those it reads."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from harness_tui.confinement import registries, repository
from harness_tui.confinement.spec import ConfinementError
from harness_tui.errors import SandboxError
from harness_tui.policy.credentials import is_login, is_plain
from harness_tui.policy.paths import inside
from harness_tui.sandbox import disk

if TYPE_CHECKING:
    from harness_tui.confinement.linux import Reads

_LARGEST = 1 << 20
_PATHS_AT_ONCE = 500
_LOGIN = re.compile(r"(?<=://)[^/\s@]*@")
# No line ending, which git could convert, and a token, so that no repository has such an object yet.
BLANK = f"# Hidden from confined commands by harness-tui ({os.urandom(4).hex()})".encode()


class Mask(NamedTuple):
    # "staged": git's own version, which git could print anyway, and which it cannot record as a change.
    kind: Literal["closed", "blank", "staged", "without logins", "whole"]
    content: bytes = BLANK
    mode: int = 0o644


CLOSED = Mask("closed", mode=0)


def without_logins(data: bytes) -> Mask:
    """For a package manager's settings, which name its registry beside any token for that."""
    lines = os.fsdecode(data).splitlines()
    kept = [_LOGIN.sub("", line) for line in lines if not is_login(line.partition("=")[0].partition(": ")[0])]
    return Mask("without logins", data if kept == lines else os.fsencode("\n".join([*kept, ""])))


def small_file(path: str) -> bytes | None:
    with contextlib.suppress(OSError, SandboxError):
        data, size = disk.read(path, _LARGEST)
        return data if size <= _LARGEST else None
    return None


def package_settings(workspace: str, is_lent: Callable[[str], bool]) -> Iterator[tuple[str, Mask]]:
    for name in registries.HOME_SETTINGS:
        path = str(Path.home() / name)
        if not inside(workspace, path) and (data := small_file(path)) is not None:
            mask = without_logins(data)
            yield path, Mask("whole", data) if mask.content == data or is_lent(path) else mask


class Masks:
    def __init__(self, source: str, place: str) -> None:
        """The workspace's files are at `source`, and its repository is around `place`."""
        self._source = source
        self._place = place
        self._repositories: dict[str, repository.Repository | None] = {}
        self._secrets: Sequence[str] = ()
        self._last: tuple[object, dict[str, Mask]] = None, {}
        self._reads: Reads | None = None

    def choose(self, secrets: Sequence[str]) -> dict[str, Mask]:
        """Leaves out those that git has as they are, and those that hold no secret. It blocks."""
        if secrets != self._secrets or None in self._repositories.values():
            folders = {os.path.dirname(os.path.join(self._place, path)) for path in secrets}
            self._secrets, self._repositories = secrets, {folder: repository.around(folder) for folder in folders}
        indexes = sorted({f"{found.own}/index" for found in self._repositories.values() if found})
        looks = [disk.look(os.path.join(self._source, path)) for path in (*secrets, *indexes)]
        if (secrets, looks) != self._last[0] or any(found and found.fresh for found in looks):
            staged = self._staged(secrets)
            chosen = {path: self._mask(path, staged.get(os.path.join(self._place, path))) for path in secrets}
            self._last = (secrets, looks), {path: mask for path, mask in chosen.items() if mask}
        return self._last[1]

    def _staged(self, secrets: Sequence[str]) -> dict[str, tuple[str, str, str]]:
        """The repository, mode and object of each that git tracks, by its absolute path."""
        grouped: dict[str, list[str]] = {}
        for path in (os.path.join(self._place, path) for path in secrets):
            if found := self._repositories.get(os.path.dirname(path)):
                grouped.setdefault(found.root, []).append(path)
        staged = {}
        for root, paths in grouped.items():
            for start in range(0, len(paths), _PATHS_AT_ONCE):
                with contextlib.suppress(repository.GitError):
                    listed = repository.git(root, "ls-files", "-sz", "--", *paths[start : start + _PATHS_AT_ONCE])
                    for mode, name, path in re.findall(r"(\d+) (\w+) 0\t([^\0]*)", os.fsdecode(listed)):
                        staged[os.path.join(root, path)] = root, mode, name
        return staged

    def _mask(self, path: str, staged: tuple[str, str, str] | None) -> Mask | None:
        data = small_file(os.path.join(self._source, path))
        if data is not None and not staged and os.path.basename(path) == ".npmrc":
            mask = without_logins(data)
            return None if mask.content == data else mask._replace(content=mask.content + BLANK)
        if is_plain(path, data):
            return None
        if staged:
            root, mode, name = staged
            if data is not None and name in repository.object_names(data):
                return None
            with contextlib.suppress(repository.GitError):
                return Mask("staged", repository.git(root, "cat-file", "blob", name), int(mode, 8) & 0o777)
            return CLOSED
        return Mask("blank")

    @contextlib.contextmanager
    def made(self, masks: Mapping[str, Mask], within: Path) -> Iterator["StandIns"]:
        """Each command has files of its own, so that a read is known to be that command's."""
        if not masks:
            yield StandIns({}, {}, None)
            return
        from harness_tui.confinement.linux import Reads

        folder = tempfile.mkdtemp(dir=within)
        try:
            try:
                self._reads = self._reads or Reads()
                files = {path: f"{folder}/{number}" for number, path in enumerate(masks)}
                for path, mask in masks.items():
                    Path(files[path]).write_bytes(mask.content)
                    os.chmod(files[path], mask.mode)
                stand_ins = StandIns(masks, files, self._reads)
            except OSError as error:
                raise ConfinementError(f"its secret files could not be hidden ({error.strerror})") from error
            yield stand_ins
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def close(self) -> None:
        if self._reads:
            self._reads.close()
        self._reads = None


class StandIns:
    def __init__(self, masks: Mapping[str, Mask], files: dict[str, str], reads: "Reads | None") -> None:
        self.masks = masks
        self.files = files
        self._reads = reads
        self._watched = {path: reads.watch(files[path]) for path, mask in masks.items() if reads and mask.mode}

    def read(self) -> dict[str, Mask]:
        """Those that the command has read so far."""
        reads = self._reads
        read = (path for path, number in self._watched.items() if reads and reads.was_read(number))
        return {path: self.masks[path] for path in read if self.masks[path].kind != "whole"}
