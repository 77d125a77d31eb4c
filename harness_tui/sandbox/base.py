"""The public Sandbox protocol, and the fuller interface that the workbench builds on."""

import asyncio
import contextlib
from abc import abstractmethod
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from typing import NamedTuple, Protocol, TypedDict, runtime_checkable

from harness_tui.command_output import Output
from harness_tui.confinement.confinement import Confinement
from harness_tui.confinement.limits import ConfinementError
from harness_tui.encoding import decode
from harness_tui.errors import SandboxError
from harness_tui.files import MAX_FILE, Change, Listing, Query, Stat
from harness_tui.fs.ignore import Ignore
from harness_tui.fs.snapshot import Snapshot
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.paths import Place, inside
from harness_tui.process import Sink
from harness_tui.protocol.data import FolderEntry, Match
from harness_tui.sandbox.read_tree import Advance, TreeReader


class ExecResult(TypedDict):
    stdout: str  # Both streams, in order.
    exit_code: int


@runtime_checkable
class Sandbox(Protocol):
    type: str
    working_directory: str

    async def read_file(self, path: str) -> str: ...

    async def exec(self, command: str) -> ExecResult: ...

    async def stop(self) -> None: ...


@runtime_checkable
class Expiring(Protocol):
    expires_at: float

    async def save_work(self) -> int:
        """Save the work on this machine, and return how many paths that took."""


class OutsideError(SandboxError, PermissionError):
    pass


class ResultUnknownError(SandboxError):
    """The connection broke after a command was sent."""


class Abilities(NamedTuple):
    """What a sandbox can do, once it has been probed. See also `Expiring` and `origin.Copy`."""

    local: bool = False  # Its files and commands are on this machine, so a look costs no round trip.
    cannot_confine: str = "commands run on another machine"  # The reason. Empty if commands can be confined.
    overlay: bool = False  # A preview needs no copy.
    sealed: bool = False  # A copy with no network, so nothing that a command does gets out except by /apply.
    namespaces: bool = False  # Confined commands have their own /tmp and network, and can have secret files hidden.

    @property
    def confines(self) -> bool:
        return not self.cannot_confine


class ProgramView(NamedTuple):
    """How a hook or an MCP server is started to work on a sandbox's files."""

    prefix: Callable[[str], list[str]] = lambda _: []  # The start of its command line, given its working folder.
    moved: Callable[[str], str] = str  # Rewrites the paths in a text, where the files are not at their usual place.


class BaseSandbox(TreeReader):
    """Paths are absolute or start from the workspace. Only `locate` and `read_file` check that they are inside."""

    type: str
    address = ""  # Names the workspace, if it is neither the person's folder nor a copy of that.
    abilities = Abilities()
    new_file_mode = 0o644
    ignore: Ignore
    started = False
    _starting: asyncio.Lock | None = None
    _on_trouble: Callable[[str], None] | None = None

    def report_to(self, listener: Callable[[str], None]) -> None:
        """`listener` is told of trouble with the connection or the watcher, and gets "" when all is well."""
        self._on_trouble = listener

    def follow_rules(self, rules: Callable[[], Awaitable[FileRules]]) -> None:
        """Hides the files that these rules deny from confined commands."""

    def report(self, trouble: str) -> None:
        if self._on_trouble:
            self._on_trouble(trouble)

    async def probe(self) -> Abilities:
        return self.abilities

    def confinement(self) -> Confinement:
        raise ConfinementError(self.abilities.cannot_confine)

    @property
    def command_directory(self) -> str:
        """The workspace's path as commands see it."""
        return self.working_directory

    @property
    def added(self) -> Mapping[str, str]:
        """The further folders that count as part of the workspace: each one's real path, by its path from there."""
        return {}

    def add_folders(self, folders: tuple[str, ...]) -> None:
        """Only a sandbox that works in the person's own folder on this machine takes them."""

    def relative(self, real: str) -> str | None:
        """The path from the workspace. None for one that lies outside it and the added folders."""
        return inside(self.working_directory, real)

    async def locate(self, paths: Sequence[str]) -> list[Place]:
        found = zip(paths, await self.resolve(paths), strict=True)
        return [Place(named, real, self.relative(real)) for named, real in found]

    async def read_file(self, path: str) -> str:
        await self.start()
        ((_, real, relative),) = await self.locate([path])
        if relative is None:
            raise OutsideError(f"{path} is outside the workspace {self.working_directory}.")
        data, size = await self.read(real, MAX_FILE)
        text = decode(data)
        if text is None or size > MAX_FILE:
            raise SandboxError(f"{path} is not a text file under {MAX_FILE >> 20} MB. Inspect it with a command.")
        return text

    async def exec(self, command: str) -> ExecResult:
        await self.start()
        output = Output(MAX_FILE)
        code = await self.run(command, output.add)
        return {"stdout": output.text(), "exit_code": -1 if code is None else code}

    async def capture(self, command: str) -> tuple[int | None, bytes]:
        """Run one of this program's own short commands."""
        chunks: list[bytes] = []
        return await self.run(command, chunks.append, 20), b"".join(chunks)

    @contextlib.asynccontextmanager
    async def for_program(self) -> AsyncIterator[ProgramView]:
        yield ProgramView()

    def path_here(self, path: str) -> str:
        return self.absolute(path) if self.abilities.local else ""

    def ignored(self, path: str, is_folder: bool = False) -> bool:
        """Whether a path is ignored, by the ignore files as they were last read."""
        return self.ignore.path(path, is_folder)

    def ignores_all_in(self, folder: str) -> bool:
        """Whether git ignores whatever is in a folder, and tracks none of it. This blocks."""
        return self.ignore.is_all_ignored(folder)

    def shared_folders(self) -> Mapping[str, bool]:
        """A task's folders that were too large to copy, which undo cannot reach. True for those of a build."""
        return {}

    async def outside_git_folders(self) -> Sequence[str]:
        """From a sub-folder or a linked work tree: the work tree's own git folder, and then any common one."""
        return ()

    async def for_hard_links(self, change: Change) -> list[Change]:
        """The same edit for each hard link to the file in the workspace. A link elsewhere keeps the old bytes."""
        found = await self.stat(change.path) if change.before and change.after else None
        if not found or found.links == 1 or change.path.startswith("/"):
            return []
        twins = (path for path, stat in (await self.all_stats()).items() if stat.identity == found.identity)
        return [change._replace(path=path) for path in twins if path != change.path]

    async def ignored_secrets(self) -> list[str]:
        """The secret files in ignored folders that a listing lacks."""
        return []

    async def prepare(self) -> None:
        """The work of `start`, which runs until it has succeeded once."""

    async def start(self) -> None:
        """Makes the sandbox ready. Calling this again costs nothing."""
        self._starting = self._starting or asyncio.Lock()
        async with self._starting:
            if not self.started:
                await self.prepare()
                self.started = True

    async def detach(self) -> None:
        """Releases what this process holds. The work stays, for a later process to resume."""

    async def stop(self) -> None:
        await self.detach()

    @abstractmethod
    async def resolve(self, paths: Sequence[str]) -> list[str]:
        """Expand `~` and follow links. Parts that do not exist stay as they are, and so does a link met within itself.

        A path that takes more than MAX_LINKS links, or grows too long to look at, gives NOWHERE.
        """

    @abstractmethod
    async def expand(self, *patterns: str) -> list[str]:
        """What the shell would make of these globs."""

    @abstractmethod
    async def open_for_writing(self) -> set[str]:
        """The absolute paths that other programs have open for writing, where the system tells."""

    @abstractmethod
    async def all_stats(self) -> dict[str, Stat]:
        """The stats of every entry, except inside ignored folders."""

    @abstractmethod
    async def snapshot(self, advance: Advance) -> Snapshot:
        """Lists every folder, with ignored ones and the repository's own."""

    @abstractmethod
    async def list_folder(self, path: str) -> list[FolderEntry]: ...

    @abstractmethod
    async def listing(self, folder: str = "", whole: bool = False) -> Listing:
        """Lists the workspace, or a folder even if it is ignored. `whole` leaves out nothing, not even `.git`.

        An absolute folder gives absolute paths.
        """

    @abstractmethod
    def watch(self, folders: Sequence[str]) -> AsyncIterator[None]:
        """Yields once the watch is ready, and then whenever something directly in these folders has changed."""

    @abstractmethod
    async def grep(self, query: Query, files: Sequence[str]) -> list[Match]:
        """The first matches, in the order of `files`."""

    @abstractmethod
    async def run(
        self,
        command: str,
        sink: Sink,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
        grace: float | None = None,
    ) -> int | None:
        """The exit status, or None after a time-out. However it ends, the command's processes end too.

        With `grace`, the command also ends that many seconds after the connection to it breaks.
        """

    @abstractmethod
    def terminal_command(self, command: str) -> list[str]: ...
