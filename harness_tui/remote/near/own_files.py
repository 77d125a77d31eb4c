"""Gathers the person's settings, instructions and skills, and keeps their copies on the far side up to date.

This side chooses what is sent. The far side cannot ask for a file.
"""

import asyncio
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

import tomlkit

from harness_tui import config
from harness_tui.model import selection
from harness_tui.paths import USUAL_CONFIG, copy_name, is_address, own_config, own_path
from harness_tui.policy.paths import inside, is_secret
from harness_tui.project.hooks import OWN_SCRIPT
from harness_tui.project.instructions.library import load_own
from harness_tui.project.instructions.readers import Contents, OwnFiles
from harness_tui.protocol.data import Launch
from harness_tui.protocol.tunnel import OwnFile, StoreOwnFiles
from harness_tui.remote.near.dialer import Dialer
from harness_tui.remote.near.redaction import Redactor, public_url

MAX_SKILL = 10 << 20
_CLAUDE_SETTINGS = "~/.claude/settings.json"
_NOT_SENT = {".git", "node_modules", "__pycache__", ".venv"}
_TOO_LARGE = f"\n\n[This skill's other files are not on this machine, since they take over {MAX_SKILL >> 20} MB.]\n"


class _RecordedFiles(OwnFiles):
    def __init__(self) -> None:
        self.files: dict[str, OwnFile] = {}

    async def read(self, paths: Sequence[str]) -> Contents:
        found = await super().read([path for path in paths if path.startswith(("~/", "/"))])
        self.files |= {path: OwnFile(data) for path, data in found.items() if isinstance(data, bytes)}
        return found


class OwnCopies:
    def __init__(self, dialer: Dialer, redactor: Redactor) -> None:
        self._dialer, self._redactor = dialer, redactor
        self._sent: tuple[bytes, dict[str, str]] | None = None  # The far end, and the digests that it has.
        self._sending = asyncio.Lock()
        self.subagent_models: list[str] = []

    async def update(self) -> None:
        """Costs no round trip unless something has changed."""
        async with self._sending:
            library = await load_own(reader := _RecordedFiles())
            self.subagent_models = [role.model for role in library.subagents.values() if role.model]
            skills = [skill.path for skill in library.skills.values()]
            files = await asyncio.to_thread(self._complete, reader.files, skills)
            state = self._dialer.tunnel.peer, (digests := {name: file.digest for name, file in files.items()})
            if state != self._sent and (old := await self._dialer.ask(StoreOwnFiles(digests))):
                await self._dialer.ask(StoreOwnFiles(digests, {name: files[name] for name in files.keys() & old}))
            self._sent = state

    def _complete(self, files: dict[str, OwnFile], skills: list[str]) -> dict[str, OwnFile]:
        for path in skills:
            found = dict(_files_of_skill(os.path.dirname(path)))
            if sum(real.stat().st_size for real in found.values()) > MAX_SKILL:
                files[path] = OwnFile(files[path].data + _TOO_LARGE.encode())
            else:
                files |= {name: OwnFile(real.read_bytes(), os.access(real, os.X_OK)) for name, real in found.items()}
        files |= _scripts_of_hooks()
        ours = f"{own_config()}/"
        files[f"{ours}config.toml"] = OwnFile(_settings())
        files[selection.MODEL_LIST] = OwnFile("\n".join(selection.connected_models()).encode())
        if claudes := config.read_optional(own_path(_CLAUDE_SETTINGS)):
            files[_CLAUDE_SETTINGS] = OwnFile(_permissions_in(claudes))
        return {
            copy_name(name.replace(ours, f"{USUAL_CONFIG}/", 1)): file._replace(data=self._redactor.blank(file.data))
            for name, file in files.items()
        }


def _files_of_skill(folder: str) -> Iterator[tuple[str, Path]]:
    root = os.path.realpath(own_path(folder))
    for above, folders, names in os.walk(root):
        folders[:] = set(folders) - _NOT_SENT
        for path in (Path(above, name) for name in names):
            real = os.path.realpath(path)
            if inside(root, real) and os.path.isfile(real) and os.access(real, os.R_OK) and not is_secret(real):
                yield f"{folder}/{path.relative_to(root)}", path


def _scripts_of_hooks() -> dict[str, OwnFile]:
    commands = " ".join(hook["command"] for hook in config.user_table().get("hooks", ()))
    names = (os.path.normpath(f"{USUAL_CONFIG}/{name}") for name in OWN_SCRIPT.findall(commands))
    found = {name: config.read_optional(own_path(name)) for name in names if name.startswith(USUAL_CONFIG)}
    return {
        name: OwnFile(data, True)
        for name, data in found.items()
        if data and (data.startswith(b"#!") or name.endswith((".sh", ".py", ".js")))
    }


def _settings() -> bytes:
    """With this side's variables applied, and without its comments or the password in a server's URL."""
    table = config.user_table()
    merged = config.merge([table], Launch(""))
    chosen = {"model": merged.model, "base_url": public_url(merged.base_url)}
    chosen["sandbox"] = "" if merged.sandbox == "local" or is_address(merged.sandbox) else merged.sandbox
    return tomlkit.dumps({key: value for key, value in (table | chosen).items() if value != ""}).encode()


def _permissions_in(settings: bytes) -> bytes:
    """The rest of Claude Code's file is not used, and may hold keys."""
    try:
        given = json.loads(settings)
        return json.dumps(
            {key: given[key] for key in ("permissions", "disabledMcpjsonServers") if key in given}
        ).encode()
    except (ValueError, TypeError, RecursionError):
        return b"It is not valid on your own machine."
