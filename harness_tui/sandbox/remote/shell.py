"""Builds every operation of a remote sandbox on one ability: running a script on the far side."""

import asyncio
import contextlib
import errno
import io
import os
import posixpath
import shlex
import tarfile
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from functools import partial
from typing import Literal

from harness_tui.background import wait_at_most
from harness_tui.errors import SandboxError
from harness_tui.files import MAX_ENTRIES, Listing, Query, Stat, batches, folder_of
from harness_tui.fs import file_watcher, ignore
from harness_tui.fs.grep import MAX_COLUMNS
from harness_tui.fs.ignored_folders import is_marked
from harness_tui.fs.operations import Operation
from harness_tui.fs.snapshot import COVERED, REBUILDABLE, UNLISTED, Snapshot, pack
from harness_tui.git import ignore_rules
from harness_tui.git.command import SandboxGit
from harness_tui.git.ignore_rules import ALWAYS, GitRules
from harness_tui.policy.paths import inside, is_secret
from harness_tui.process import UNATTENDED, Sink
from harness_tui.protocol.data import FolderEntry, Match
from harness_tui.sandbox.base import BaseSandbox, ResultUnknownError
from harness_tui.sandbox.read_tree import Advance
from harness_tui.sandbox.remote import grep, scripts, writes
from harness_tui.text import parents

# Slow work has a lane of its own, so that opening a file never waits behind a listing.
Lane = Literal["quick", "bulk", "command"]
_GONE = 99
_OPERATIONS = 300  # In one script, so that progress shows.


class ShellSandbox(BaseSandbox):
    chunk = 3 << 20  # The most bytes that one script may carry.
    batch = 2000  # The most paths.
    sees_disconnect = False  # A script can tell when its connection closes.

    def __init__(self) -> None:
        self.ignore = ignore.Ignore()
        self._home, self._shell, self._setsid = "/", "sh", ""
        self._listed: dict[str, Stat] = {}
        self._cut: list[str] = []  # Holds the top folder if the last listing was cut short.
        self._sizes: dict[str, int] = {}  # From the last snapshot.
        self._outside: list[str] | None = None
        self._sum = ""
        self._pruned: list[str] = []
        self._repositories: dict[str, GitRules | None] = {}
        self._git_sum = ""  # Checksum of the files that git's rules came from.
        self._listing_lock = asyncio.Lock()

    @abstractmethod
    async def execute(self, script: str, sink: Sink, lane: Lane) -> int: ...

    async def prepare(self) -> None:
        hello = os.fsdecode(await self.ask(scripts.HELLO))
        *_, folder, self._home, umask, self._shell, self._setsid, missing = hello.split("\0")
        if missing.strip():
            raise SandboxError(
                f"The sandbox lacks {missing.strip()}. Install coreutils, findutils and tar, or BusyBox."
            )
        self.working_directory, self.new_file_mode = folder, 0o666 & ~int(umask, 8)

    def _in_workspace(self, script: str) -> str:
        return f"cd {shlex.quote(self.working_directory)} 2>/dev/null || exit {_GONE}\n{script}"

    async def ask(self, script: str, path: str = "", lane: Lane = "quick", repeatable: bool = True) -> bytes:
        chunks: list[bytes] = []
        try:
            status = await self.execute(self._in_workspace(script), chunks.append, lane)
        except ResultUnknownError:
            if not repeatable:
                raise
            return await self.ask(script, path, lane, repeatable=False)
        if status == _GONE:
            raise SandboxError(
                f"The workspace {self.working_directory} does not exist in the sandbox. Create it, or name another."
            )
        if 100 <= status < 100 + len(scripts.ERRORS):
            if (number := scripts.ERRORS[status - 100]) == errno.EINVAL:
                raise SandboxError(f"{path} is a FIFO, socket or device, not a regular file.")
            raise OSError(number, os.strerror(number), path)
        if status:
            raise SandboxError(
                b"".join(chunks)[-400:].decode(errors="replace").strip() or f"A script failed with {status}."
            )
        return b"".join(chunks)

    async def _fields(self, script: str, path: str = "") -> list[str]:
        return os.fsdecode(await self.ask(script, path)).split("\0")[:-1]

    def _expand_home(self, path: str) -> str:
        if path == "~" or path.startswith("~/"):
            return self._home + path[1:]
        return f"/home/{path[1:]}" if path.startswith("~") else path

    async def resolve(self, paths: Sequence[str]) -> list[str]:
        found = []
        for batch in batches(paths, self.batch):
            found += await self._fields(scripts.resolve([self.absolute(self._expand_home(path)) for path in batch]))
        return found

    async def expand(self, *patterns: str) -> list[str]:
        return sorted(await self._fields(scripts.expand(map(self._expand_home, patterns))))

    async def read(self, path: str, limit: int, offset: int = 0) -> tuple[bytes, int]:
        full = self.absolute(path)
        size, _, data = (await self.ask(scripts.read(full, limit, offset), full)).partition(b"\n")
        return data, int(size)

    async def read_many(self, paths: Sequence[str]) -> AsyncIterator[dict[str, bytes]]:
        pending = list(paths)
        while pending:
            names: list[str] = []
            size = 0
            while pending and size < 8 << 20 and len(names) < min(self.batch, 500):
                names.append(posixpath.join(".", path := pending.pop()))
                size += self._listed[path].size if path in self._listed else self._sizes.get(path, 0)
            archive = await self.ask(f"tar -cf - {shlex.join(names)} 2>/dev/null; :", lane="bulk")
            found = {}
            with (
                contextlib.suppress(tarfile.TarError, KeyError),
                tarfile.open(fileobj=io.BytesIO(archive), mode="r:") as tar,
            ):
                for member in tar:
                    if member.issym():
                        found[member.name] = os.fsencode(member.linkname)
                    elif file := tar.extractfile(member):
                        found[member.name] = file.read()
            # tar drops a leading slash, and some drop a leading dot too.
            keys = {
                key: name.removeprefix("./") for name in names for key in (name.lstrip("/"), name.removeprefix("./"))
            }
            yield {keys[key]: data for key, data in found.items() if key in keys}

    async def _stats(
        self, script: Callable[[Sequence[str]], str], paths: Sequence[str], lane: Lane = "bulk"
    ) -> dict[str, Stat]:
        found: dict[str, Stat] = {}
        for batch in batches(paths, self.batch):
            output = await self.ask(script(batch), lane=lane)
            found |= await asyncio.to_thread(scripts.parse_stats, os.fsdecode(output))
        return found

    async def stats(self, paths: Sequence[str]) -> dict[str, Stat]:
        lane: Lane = "bulk" if paths[1:] else "quick"
        return await self._stats(scripts.look, [posixpath.join(".", path) for path in paths], lane)

    async def names(self, folders: Sequence[str]) -> dict[str, list[str]]:
        found = await self._stats(scripts.look_inside, folders)
        names: dict[str, list[str]] = {folder: [] for folder in folders if folder in found}
        for path in found.keys() - {"."}:
            names.get(folder_of(path), []).append(posixpath.basename(path))
        return names

    async def open_for_writing(self) -> set[str]:
        return set(os.fsdecode(await self.ask(scripts.OPEN_FOR_WRITING, lane="bulk")).split("\n"))

    async def perform(self, operations: Sequence[Operation], advance: Advance) -> None:
        script: list[str] = []
        size = done = 0

        async def send() -> None:
            nonlocal size, done
            await self.ask("\n".join([writes.PRELUDE, *script]), lane="bulk", repeatable=False)
            advance(done)
            script.clear()
            size = done = 0

        for operation in operations:
            for line in writes.lines(operation, self.chunk):
                if script and (size + len(line) > self.chunk or done > _OPERATIONS):
                    await send()
                script.append(line)
                size += len(line)
            done += 1
        await send()

    async def snapshot(self, advance: Advance) -> Snapshot:
        """Looks into each ignored folder for a tool's mark, before it lists all that is below."""
        found, outside = await self.all_stats(), await self.outside_git_folders()
        tops = [path for path, stat in found.items() if stat.kind == "folder" and self.ignored(path, True)]
        tops, unlisted, room = [*tops, *outside[-1:]], set(self._cut), MAX_ENTRIES
        while tops:
            found |= await self._stats(scripts.look_inside, tops)
            plain, tops = [top for top in tops if not self._can_be_rebuilt(top, found)], []
            for batch in batches(plain, self.batch):
                below = await self._stats(partial(scripts.look_below, most=room), batch) if room > 0 else {}
                found, room = found | below, room - len(below)
                if room <= 0:
                    # The folders after the one in which the list was cut were not reached.
                    last = next((top for top in batch if inside(top, next(reversed(below), ""))), batch[0])
                    unlisted.update(batch[batch.index(last) :])
                deeper = (path for path in below.keys() - set(batch) if below[path].kind == "folder")
                tops += [path for path in deeper if posixpath.basename(path) in scripts.OFTEN_MARKED]
        advance(len(found))
        self._sizes = {path: stat.size for path, stat in found.items()}
        return await asyncio.to_thread(self._by_folder, found, outside[-1:], unlisted)

    def _can_be_rebuilt(self, folder: str, found: Collection[str]) -> bool:
        has_mark = not folder.startswith("/") and is_marked(folder, lambda name: f"{folder}/{name}" in found)
        return has_mark and self.ignores_all_in(folder)

    def _by_folder(self, found: dict[str, Stat], outside: Sequence[str], unlisted: set[str]) -> Snapshot:
        kinds = dict.fromkeys(("", *outside), COVERED) | dict.fromkeys(unlisted & {"", *outside}, UNLISTED)
        rows: dict[str, dict[str, Stat]] = {folder: {} for folder in kinds}
        for path, stat in sorted(found.items()):
            folder, _, name = path.rpartition("/")
            if path in outside or kinds.get(folder, UNLISTED) == UNLISTED:
                continue
            rows[folder][name] = stat
            if stat.kind == "folder" and kinds[folder] == COVERED:
                kind = REBUILDABLE if self._can_be_rebuilt(path, found) else COVERED
                kinds[path], rows[path] = UNLISTED if path in unlisted else kind, {}
        return {folder: pack(kinds[folder], entries) for folder, entries in rows.items()}

    async def outside_git_folders(self) -> Sequence[str]:
        if self._outside is None:
            script = 'for d in --git-dir --git-common-dir; do d=$(git rev-parse $d) && (cd "$d" && pwd -P); done'
            found = (await SandboxGit(".", self).ask_script(script, compares_files=False)).splitlines()
            self._outside = [path for path in dict.fromkeys(found) if not inside(self.working_directory, path)]
        return self._outside

    async def list_folder(self, path: str) -> list[FolderEntry]:
        above = sorted({"", *parents(path), path})
        fields = await self._fields(scripts.list_folder(full := self.absolute(path), above), full)
        self._learn(above, fields)
        entries = ((field[1:], field[0] == "d") for field in fields[2 * len(above) :])
        return [
            FolderEntry(name, is_folder, self.ignored(posixpath.join(path, name), is_folder))
            for name, is_folder in entries
        ]

    def _learn(self, folders: Sequence[str], fields: Sequence[str]) -> None:
        """`fields` start with what `scripts.rules` printed for these folders."""
        for folder, for_git, own in zip(folders, fields[::2], fields[1::2], strict=False):
            if self.ignore.learn(folder, os.fsencode(for_git), os.fsencode(own)):
                self._sum = self._git_sum = ""

    async def repositories_in(self, paths: Collection[str]) -> list[str]:
        return [path.removesuffix("/.git") for path in paths if path.endswith("/.git")]

    async def ask_git(self, folders: Sequence[str]) -> list[GitRules | None]:
        mark = os.urandom(8).hex()
        steps = (f"(cd ./{shlex.quote(folder)} && {{ {ignore_rules.script()}; }}); printf {mark}" for folder in folders)
        output = await self.ask(SandboxGit(".", self).wrapped("\n".join(steps), compares_files=False), lane="bulk")
        return list(map(ignore_rules.parse, output.split(mark.encode())[:-1]))

    async def _learn_rules(self, found: dict[str, Stat], git_sum: str) -> None:
        rule_files = (path for path in (*found, *self._listed) if posixpath.basename(path) in ignore.FILES)
        ruled = sorted({"", *map(posixpath.dirname, rule_files)})
        for folders in batches(ruled, 100):
            self._learn(folders, await self._fields(scripts.rules(folders)))
        roots = sorted({"", *await self.repositories_in(found)})
        if git_sum != self._git_sum or roots != list(self._repositories):
            now: dict[str, GitRules | None] = {}
            for batch in batches(roots, 30):
                now |= zip(batch, await self.ask_git(batch), strict=True)
            for root in self._repositories | now:
                self.ignore.learn_repository(root, now.get(root))
            self._repositories, self._git_sum = now, git_sum

    async def _find(self, start: str, names: set[str], pruned: list[str], known: str) -> tuple[str, dict[str, Stat]]:
        watched = [path for rules in self._repositories.values() if rules for path in rules.sources]
        output = os.fsdecode(await self.ask(scripts.list_tree(start, names, pruned, known, watched), lane="bulk"))
        checksum, _, records = output.partition("\n")
        return checksum, scripts.parse_stats(records)

    def _always_closed(self) -> set[str]:
        return ALWAYS.difference(map(posixpath.basename, self.ignore.tracked))

    async def all_stats(self) -> dict[str, Stat]:
        async with self._listing_lock:
            while True:
                known = "" if any(stat.fresh for stat in self._listed.values()) else self._sum
                names, was_pruned = self._always_closed(), self._pruned
                checksum, found = await self._find("", names, was_pruned, known)
                if checksum == known:
                    return dict(self._listed)
                await self._learn_rules(found, checksum.partition(" ")[0])
                visible, closed = await asyncio.to_thread(self._without_ignored, found)
                self._pruned = [path for path in closed if posixpath.basename(path) not in names][:200]
                cut_short = len(found) >= MAX_ENTRIES and set(self._pruned) - set(was_pruned)
                opened = names - self._always_closed() or any(
                    path in visible and path not in closed and visible[path].kind == "folder" for path in was_pruned
                )
                if not cut_short and not opened:
                    self._sum, self._listed, self._cut = checksum, visible, [""] if len(found) >= MAX_ENTRIES else []
                    return dict(visible)
                self._sum = ""

    def _without_ignored(self, found: dict[str, Stat]) -> tuple[dict[str, Stat], list[str]]:
        open_folders, visible, closed = {""}, {}, []
        for path in sorted(found):
            if posixpath.dirname(path) in open_folders:
                visible[path] = found[path]
                if found[path].kind == "folder":
                    closed.append(path) if self.ignore.entry(path, True) else open_folders.add(path)
        return visible, closed

    async def listing(self, folder: str = "", whole: bool = False) -> Listing:
        found = await self.all_stats()
        everything = whole or (bool(folder) and (folder.startswith("/") or self.ignored(folder, True)))
        if everything:
            _, found = await self._find(folder, set() if whole else {".git"}, [], "")
        prefix = "" if everything else posixpath.join(folder, "")
        kinds = {path: stat.kind for path, stat in sorted(found.items()) if path.startswith(prefix)}
        leaves = [path for path, kind in kinds.items() if kind in ("file", "link")]
        return Listing(
            [path for path in leaves if everything or not self.ignore.entry(path, False)],
            list(filter(is_secret, leaves)),
            [path for path in leaves if kinds[path] == "link"],
            [path for path, kind in kinds.items() if kind == "other"],
            len(found) < MAX_ENTRIES,
        )

    async def ignored_secrets(self) -> list[str]:
        found = await self.ask(scripts.secrets_below(self._pruned), lane="bulk") if self._pruned else b""
        return [path.removeprefix("./") for path in os.fsdecode(found).split("\0") if is_secret(path)]

    def watch(self, folders: Sequence[str]) -> AsyncIterator[None]:
        script = scripts.fingerprint([self.absolute(folder) for folder in folders])
        return file_watcher.polling(lambda: self.ask(script, lane="bulk"))

    async def grep(self, query: Query, files: Sequence[str]) -> list[Match]:
        if query.multiline:
            return await grep.across_lines(query, files, self.read_many)
        found: list[Match] = []
        for batch in batches(files, self.batch):
            output = await self.ask(scripts.grep(query, batch, 5 * MAX_COLUMNS), lane="bulk")
            found += await grep.matches_in(output, query, batch, self.read_many)
            if len(found) >= query.limit:
                break
        return found[: query.limit]

    async def run(
        self,
        command: str,
        sink: Sink,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        grace: float | None = None,
    ) -> int | None:
        if "\0" in command:
            raise SandboxError("A command cannot hold a NUL character.")
        job = f"/tmp/harness-job-{os.urandom(8).hex()}"
        script = scripts.run(job, command, UNATTENDED | dict(env or {}), self._shell, self._setsid, timeout)
        script = scripts.tethered(job, script, grace) if grace is not None and self.sees_disconnect else script
        running = asyncio.ensure_future(self.execute(self._in_workspace(script), sink, "command"))
        try:
            finished, _ = await asyncio.wait([running], timeout=timeout)
        finally:
            if not running.done():
                with contextlib.suppress(SandboxError, TimeoutError):
                    await wait_at_most(self.execute(scripts.end(job), lambda output: None, "quick"), 10)
                    await wait_at_most(running, 3)
                running.cancel()
        if finished and running.result() == _GONE:
            await self.ask(":")  # Raises if that status meant a missing workspace.
        return running.result() if finished else None
