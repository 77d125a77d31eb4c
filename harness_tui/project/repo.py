"""Reads commits and differences from a repository on any back end. No program that its settings name is run."""

import asyncio
import os
import posixpath
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from harness_tui.fs.files import MAX_FILE, Change, Node
from harness_tui.git import refs
from harness_tui.git.discovery import SAFE_GIT, GitError, with_settings
from harness_tui.project import git
from harness_tui.protocol.data import Mark
from harness_tui.sandbox import read_tree
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import clean_output

RAW = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff")
# Outside a work tree, `--show-cdup` prints no line, and so tells that.
_OPEN = """git rev-parse --show-cdup --show-prefix --absolute-git-dir || exit
git rev-parse -q --verify HEAD 2>/dev/null || git hash-object -t tree /dev/null | sed 's/^/-/'
git symbolic-ref -q --short HEAD 2>/dev/null || echo
git config --show-scope --get-regexp '^filter\\.' || true"""
# `git diff` would write the files' new times to the index, whatever GIT_OPTIONAL_LOCKS says.
_ON_COPY_OF_INDEX = """own=$(mktemp -d) || exit
trap 'rm -r "$own"' EXIT
cp -p {index} "$own/index"
GIT_INDEX_FILE=$own/index {script}"""
_LINK, _PROGRAM, _SUBMODULE = "120000", "100755", "160000"


class Blob(NamedTuple):
    """One side of a path, as git has it."""

    mode: str
    id: str  # All zeros where it is the work tree's file.

    @property
    def is_stored(self) -> bool:
        return bool(self.id.strip("0"))

    @property
    def is_submodule(self) -> bool:
        return self.mode == _SUBMODULE


class Difference(NamedTuple):
    before: Blob | None
    after: Blob | None

    @property
    def mark(self) -> Mark:
        return "A" if not self.before else "D" if not self.after else "M"


class Stash(NamedTuple):
    commit: str
    title: str


IN_WORK_TREE = Blob("100644", "0")


def mode_of(node: Node) -> str:
    return _LINK if node.kind == "link" else _PROGRAM if node.mode & 0o100 else IN_WORK_TREE.mode


@dataclass(frozen=True)
class Repository:
    """Paths start from the workspace, even where that is not the repository's top."""

    sandbox: BaseSandbox
    folder: str  # Where git is run.
    prefix: str  # That folder, from the top.
    git_folder: str
    head: str  # Without a commit, the empty tree.
    has_commits: bool
    branch: str
    env: Mapping[str, str]

    @classmethod
    async def open(cls, sandbox: BaseSandbox, folder: str = ".") -> "Repository":
        code, output = await sandbox.capture(f"cd {shlex.quote(folder)} || exit\n{_OPEN}", SAFE_GIT)
        fields = os.fsdecode(output).split("\n", 5)
        if code != 0 or len(fields) < 6:
            said = clean_output(fields[0]).removeprefix("fatal: ").partition(" (or any")[0]
            raise GitError(f"git says: {said or 'this is no work tree'}.")
        _, prefix, git_folder, head, branch, settings = fields
        off: dict[str, str] = {}
        for name in git.programs_in(settings):
            off |= {name: "", f"{name.rpartition('.')[0]}.required": "false"}
        env = SAFE_GIT | with_settings(SAFE_GIT, off)
        return cls(sandbox, folder, prefix, git_folder, head.lstrip("-"), head[0] != "-", branch, env)

    def using(self, **variables: str) -> "Repository":
        return replace(self, env={**self.env, **variables})

    def from_workspace(self, path: str) -> str:
        """For a path that starts from the top."""
        if not self.prefix and self.folder == ".":
            return path
        return posixpath.normpath(posixpath.join(self.folder, posixpath.relpath(f"/{path}", f"/{self.prefix}")))

    async def _output(self, script: str) -> bytes | None:
        code, output = await self.sandbox.capture(
            f"cd {shlex.quote(self.folder)} && {{ {script}; }} 2>/dev/null", self.env
        )
        if code is None:
            raise GitError("git took over 20 s. Try again, or open a smaller folder.")
        return None if code else output

    async def ask(self, *arguments: str) -> str:
        """Empty if git fails."""
        return os.fsdecode(await self._output(shlex.join(["git", *arguments])) or b"").removesuffix("\n")

    async def commit_named(self, name: str) -> str:
        return await self.ask("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")

    async def empty_tree(self) -> str:
        return await self.ask("hash-object", "-t", "tree", "/dev/null")

    async def commits(self, *revisions: str) -> list[str]:
        """A line for each, latest first."""
        found = await self.ask("rev-list", "--oneline", "--no-color", *revisions, "--")
        return found.split("\n") if found else []

    async def stashes(self) -> list[Stash]:
        """Latest first."""
        lines = await self.commits("-g", refs.STASH)
        return [Stash(line.split()[0], line.partition(": ")[2]) for line in lines]

    async def differences(self, command: str, *arguments: str) -> dict[str, Difference]:
        """`command` is `diff` or one of its kin."""
        script = shlex.join(["git", "-c", "diff.relative=false", command, *RAW, *arguments])
        if command == "diff":
            script = _ON_COPY_OF_INDEX.format(index=shlex.quote(f"{self.git_folder}/index"), script=script)
        if (output := await self._output(script)) is None:
            raise GitError(f"git {command} failed. Run `git status` to see why.")
        fields, found = os.fsdecode(output).split("\0"), {}
        for facts, path in zip(fields[::2], fields[1::2], strict=False):
            old_mode, new_mode, old, new, _ = facts[1:].split(" ")
            before = Blob(old_mode, old) if old_mode != "000000" else None
            found[self.from_workspace(path)] = Difference(before, Blob(new_mode, new) if new_mode != "000000" else None)
        return found

    async def untracked(self, *pathspecs: str) -> list[str]:
        found = await self.ask("ls-files", "-z", "--others", "--full-name", "--exclude-standard", "--", *pathspecs)
        return [self.from_workspace(path).rstrip("/") for path in found.split("\0") if path]

    async def nodes(self, blobs: Iterable[Blob | None]) -> dict[Blob, Node]:
        """For those that are stored. A file that is too large has no data."""
        stored = [blob for blob in dict.fromkeys(blobs) if blob and blob.is_stored]
        contents = await self._contents([blob.id for blob in stored if not blob.is_submodule])
        found = {}
        for blob in stored:
            data = contents.get(blob.id)
            if blob.is_submodule:
                found[blob] = Node("folder", 0o755)
            elif blob.mode == _LINK:
                found[blob] = Node("link", data=data)
            else:
                mode = 0o755 if blob.mode == _PROGRAM else 0o644
                found[blob] = Node("file", mode, data, "" if data is not None else blob.id)
        return found

    async def _contents(self, ids: Sequence[str]) -> dict[str, bytes]:
        if not ids:
            return {}
        small = f'while read -r id size; do [ "$size" -le {MAX_FILE} ] && echo "$id"; done'
        sizes = "git cat-file --batch-check='%(objectname) %(objectsize)'"
        output = await self._output(f"printf '%s\\n' {' '.join(ids)} | {sizes} | {small} | git cat-file --batch") or b""
        found, position = {}, 0
        while (end := output.find(b"\n", position)) > 0:
            name, _, size = output[position:end].split()
            position = end + 1 + int(size) + 1
            found[name.decode()] = output[end + 1 : position - 1]
        return found

    async def changes(self, differences: Mapping[str, Difference]) -> list[Change]:
        """Git knows only whether a file can be run, so the rest of a mode is taken from the work tree."""
        in_tree = [path for path, (_, after) in differences.items() if after and not after.is_stored]
        stored, now = await asyncio.gather(
            self.nodes(blob for sides in differences.values() for blob in sides),
            read_tree.nodes_at(self.sandbox, in_tree),
        )
        found = []
        for path, (before, after) in differences.items():
            old, new = stored.get(before) if before else None, stored.get(after, now.get(path)) if after else None
            if old and new and old.kind == new.kind and mode_of(old) == mode_of(new):
                old = old._replace(mode=new.mode)
            found.append(Change(path, old, new))
        return found
