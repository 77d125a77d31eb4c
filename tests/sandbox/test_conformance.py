"""pydantic-ai's own rules for a workspace, run on each sandbox through a thin adapter."""

import errno
import inspect
import os
import posixpath
import shlex

from pydantic_ai.workspaces import CommandResult, FileEntry, WorkspaceRef, WorkspaceTimeoutError
from pydantic_ai.workspaces.conformance import WorkspaceBackendSuite

from harness_tui.errors import SandboxError
from harness_tui.files import MAX_FILE, Node
from harness_tui.sandbox import create_sandbox
from harness_tui.sandbox.transactions.transaction import ConflictError
from tests.support.files import put
from tests.support.sandboxes import ALL, on

# A Sandbox has no references to attach by, root is denied nothing, and a command's background children end with it.
NOT_FOR_A_SANDBOX = ("by_ref", "destroy", "concurrent_first_use", "permission_denied", "background_child")


class AsWorkspace:
    ref = WorkspaceRef(provider="harness-tui", id="test")

    def __init__(self, sandbox):
        self._sandbox = sandbox

    async def working_dir(self):
        return self._sandbox.working_directory

    async def run(self, command, *, shell=False, env=None, timeout=None):
        if isinstance(command, str) != shell:
            raise TypeError
        errors, chunks = f".stderr-{os.urandom(4).hex()}", []
        line = shlex.join(["sh", "-c", command] if shell else command)
        code = await self._sandbox.run(
            f"({line}) 2>{errors}; s=$?; printf '\\0\\0\\1'; cat {errors}; rm {errors}; exit $s",
            chunks.append,
            timeout,
            env,
        )
        if code is None:
            raise WorkspaceTimeoutError("timed out")
        stdout, _, stderr = b"".join(chunks).decode(errors="replace").rpartition("\0\0\1")
        return CommandResult(exit_code=code, stdout=stdout, stderr=stderr)

    async def realpath(self, path):
        return (await self._sandbox.resolve([path]))[0]

    async def _look(self, path):
        return await self._sandbox.stat(await self.realpath(path))

    async def read_bytes(self, path):
        try:
            return (await self._sandbox.read(path, MAX_FILE))[0]
        except SandboxError as error:
            raise OSError(str(error)) from error

    async def write_bytes(self, path, data):
        if (found := await self._look(path)) and found.kind == "folder":
            raise IsADirectoryError(path)
        await self._put(path, Node("file", 0o644, data))

    async def _put(self, path, node):
        try:
            await put(self._sandbox, await self.realpath(path), node)
        except ConflictError as error:
            assert str(error).endswith("is not a folder")
            raise NotADirectoryError(path) from error

    async def exists(self, path):
        return bool(await self._look(path))

    async def stat(self, path):
        if not (found := await self._look(path)):
            raise FileNotFoundError(path)
        return FileEntry(
            name=posixpath.basename(path),
            path=path,
            is_dir=found.kind == "folder",
            size=found.size if found.kind == "file" else None,
        )

    async def list_dir(self, path):
        entries = await self._sandbox.list_folder(posixpath.relpath(path, self._sandbox.working_directory))
        return [FileEntry(name=e.name, path=f"{path}/{e.name}", is_dir=e.is_folder, size=None) for e in entries]

    async def make_dir(self, path):
        if (found := await self._look(path)) and found.kind != "folder":
            raise FileExistsError(errno.EEXIST, path)
        await self._put(path, Node("folder", 0o755))

    async def remove(self, path):
        if f"{self._sandbox.working_directory}/".startswith(f"{path.rstrip('/')}/"):
            raise ValueError(path)
        if not (found := await self._sandbox.stat(path)):
            raise FileNotFoundError(path)
        for entry in await self.list_dir(path) if found.kind == "folder" else ():
            await self.remove(entry.path)
        await put(self._sandbox, path, None)


@on(*ALL, "worktree")
async def test_pydantic_ais_workspace_rules_hold(world, spec):
    sandbox, suite, failed = create_sandbox(world.folder), WorkspaceBackendSuite(), {}
    rules = [
        name
        for name in vars(WorkspaceBackendSuite)
        if name.startswith("test_") and not any(part in name for part in NOT_FOR_A_SANDBOX)
    ]
    await sandbox.start()
    for name in rules:
        rule = getattr(suite, name)
        try:
            await rule(**dict.fromkeys(inspect.signature(rule).parameters, True) | {"backend": AsWorkspace(sandbox)})
        except BaseException as error:
            failed[name] = repr(error)[:300]
    await sandbox.stop()
    assert failed == {}
    assert len(rules) > 30
