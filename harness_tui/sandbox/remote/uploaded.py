"""What a container and a pod share: an uploaded copy, a lifetime, and saved work to rebuild the copy from."""

import asyncio
import contextlib
import os
import tempfile
import time
from abc import abstractmethod
from collections.abc import Collection, Sequence

import msgspec

from harness_tui import process
from harness_tui.confinement.options import SandboxOptions
from harness_tui.errors import SandboxError
from harness_tui.files import Change, Node
from harness_tui.fs import disk
from harness_tui.git.ignore_rules import GitRules
from harness_tui.paths import write_private
from harness_tui.protocol import wire
from harness_tui.protocol.data import Kind
from harness_tui.sandbox.local import LocalSandbox
from harness_tui.sandbox.origin import Copy, Origin
from harness_tui.sandbox.remote import upload
from harness_tui.sandbox.remote.connected import ConnectedSandbox
from harness_tui.sandbox.transactions import conflicts, transaction
from harness_tui.store import versioned


class UploadState(msgspec.Struct):
    format: int = 1
    name: str = ""
    place: str = ""  # The engine or the cluster context that the sandbox was made on.
    expires_at: float = 0.0
    ready: bool = False  # The upload is complete, and the saved work has been restored.
    work: dict[str, tuple[Kind, int, bytes] | None] = {}


class UploadedSandbox(ConnectedSandbox, Copy):
    working_directory = "/tmp/workspace"  # Writable whichever user an image runs as.

    def __init__(self, image: str, folder: str, options: SandboxOptions) -> None:
        super().__init__()
        self.image = image
        self.options = options
        original = LocalSandbox(folder, options)
        self.origin, self._index = Origin(original, options.home), original.index
        self._file = options.home / "remote.json"
        self.saved = versioned.load(self._file, UploadState) or UploadState()
        self.expires_at = self.saved.expires_at

    @abstractmethod
    async def find_place(self) -> str: ...

    @abstractmethod
    async def create(self, seconds: int) -> None:
        """Starts the container or pod under `saved.name`, so that it ends by itself after `seconds`."""

    @abstractmethod
    async def is_alive(self) -> bool:
        """Raises if the answer is unknown, so that a sandbox that is only out of reach is never replaced."""

    @abstractmethod
    async def destroy(self) -> None: ...

    def _save(self) -> None:
        self.options.home.mkdir(0o700, exist_ok=True)
        write_private(self._file, wire.encode(self.saved))

    async def repositories_in(self, paths: Collection[str]) -> list[str]:
        await self.origin.sandbox.listing()
        return self._index.ignore.repositories

    async def ask_git(self, folders: Sequence[str]) -> list[GitRules | None]:
        """The copy has none of the original's git settings, and must ignore what the upload did."""
        return await asyncio.to_thread(lambda: [self._index.git.of(folder, with_tracked=True) for folder in folders])

    def may_hold(self, path: str, node: Node | None) -> bool:
        return upload.may_leave(self.origin.sandbox.working_directory, path, node)

    def saved_work(self) -> dict[str, Node | None]:
        return {path: Node(*node) if node else None for path, node in self.saved.work.items()}

    async def prepare(self) -> None:
        self.origin.load()
        if self.saved.ready and self.expires_at > time.time() and await self.is_alive():
            await super().prepare()
            return
        if self.saved.name:
            await self.destroy()
        seconds, work = max(round(self.options.settings.container.lifetime_minutes * 60), 1), self.saved.work
        name = f"harness-{self.options.name}-{os.urandom(2).hex()}"
        self.saved = UploadState(name=name, place=await self.find_place(), expires_at=time.time() + seconds, work=work)
        self._save()
        try:
            await self.create(seconds)
            await self._upload()
        except BaseException:
            await self.destroy()
            raise
        self.saved.ready, self.expires_at = True, self.saved.expires_at
        self._save()

    async def _upload(self) -> None:
        origin, work = self.origin, self.saved.work
        # The saved work was done on the older copy, so that is what a conflict is judged against.
        older = {path: origin.record.get(path) for path in work}
        try:
            with tempfile.TemporaryFile() as archive:
                await asyncio.to_thread(upload.pack, origin, await origin.sandbox.all_stats(), archive)
                archive.seek(0)
                script = f"mkdir -p {self.working_directory} && cd {self.working_directory} && umask 0 && tar -xof -"
                worked, said = await process.output_of(self.spawn(["sh", "-c", script]), 900, archive.fileno())
        finally:
            uploaded = set(origin.record) - set(older)
            origin.record = {p: c for p, c in (origin.record | older).items() if c}
        if not worked:
            raise SandboxError(
                f"Cannot upload the workspace to {self.image} ({said[-300:]}). The image needs sh and tar."
            )
        await super().prepare()
        for path, stat in (await self.all_stats()).items():
            if path in uploaded and not stat.fresh:
                origin.record[path].copy_stamp = stat.stamp
        now = await self.nodes_at(work)
        planned = [Change(path, now.get(path), node) for path, node in self.saved_work().items()]
        checked = await conflicts.check(self, [change for change in planned if change.before or change.after])
        if lost := [change for change in checked.left if change.after]:
            raise SandboxError(f"Cannot restore {lost[0].path}: {lost[0].conflict}. The saved work is in {self._file}.")
        await transaction.apply(self, checked.ready)
        origin.save()

    async def save_work(self) -> int:
        await self.start()
        edited = await self.origin.edited(self, [*self.options.touched, *self.saved.work], room=upload.MAX_BYTES)
        self.saved.work = {
            path: (node.kind, node.mode, node.data or b"") if node else None
            for path, node in edited.items()
            if node is None or node.data is not None
        }
        self._save()
        if large := sorted(edited.keys() - self.saved.work.keys()):
            raise SandboxError(f"The snapshot leaves out {large[0]}, which is too large. All smaller files are saved.")
        return len(edited)

    async def detach(self) -> None:
        if self.started:
            with contextlib.suppress(SandboxError):
                await self.save_work()
        await super().detach()

    async def stop(self) -> None:
        await super().detach()
        if self.saved.name:
            await self.destroy()
        await asyncio.to_thread(disk.remove_tree, self.options.home)

    def unreachable(self, said: str) -> str:
        expired = self.expires_at and time.time() >= self.expires_at
        problem = "has expired" if expired else f"cannot be reached ({said.rstrip('.')})"
        if expired:
            self.report("expired")
        return (
            f"The {self.type} sandbox {problem}. Its last snapshot is safe: quit, then "
            f"`harness-tui --resume {self.options.name}` finds it again or rebuilds it."
        )
