"""Reads commits, differences and stored files from the repository of a sandbox's workspace."""

import asyncio
import os
import posixpath
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from harness_tui.files import MAX_FILE, Change, Node
from harness_tui.git import refs
from harness_tui.git.command import CommandRunner, GitError, SandboxGit, printing
from harness_tui.git.environment import LIST_PROGRAMS
from harness_tui.git.status import with_filter
from harness_tui.protocol.data import Mark

RAW = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff")
# Outside a work tree, `--show-cdup` prints no line, and so tells that.
_OPEN = f"""git rev-parse --show-cdup --show-prefix --absolute-git-dir || exit
git rev-parse -q --verify HEAD 2>/dev/null || git hash-object -t tree /dev/null | sed 's/^/-/'
git symbolic-ref -q --short HEAD 2>/dev/null || echo
{LIST_PROGRAMS}"""
# `git diff` would write the files' new times to the index, whatever GIT_OPTIONAL_LOCKS says.
_ON_COPY_OF_INDEX = """own=$(mktemp -d) || exit
trap 'rm -r "$own"' EXIT
cp -p {index} "$own/index"
GIT_INDEX_FILE=$own/index {script}"""
# Some versions of git stop at the first object that a partial clone lacks. Then each object is read by itself.
_READ_OBJECTS = """sizes() {{ printf '%s\\n' "$@" | git cat-file --batch-check='%(objectname) %(objectsize)'; }}
set -- {ids}; found=$(sizes "$@") || found=$(for id; do sizes "$id" || echo "$id missing"; done)
echo "$found" | grep missing
echo "$found" | while read -r id size; do [ "$size" -le {most} ] && echo "$id"; done | git cat-file --batch"""
_NOT_DOWNLOADED = "its old version is not in this partial clone; `git diff` downloads it"
_LINK, _PROGRAM, _SUBMODULE = "120000", "100755", "160000"


class WorkTree(CommandRunner, Protocol):
    async def nodes_at(self, paths: Iterable[str]) -> dict[str, Node]: ...


class Blob(NamedTuple):
    """One side of a path, as git has it."""

    mode: str
    id: str  # All zeros for the file in the work tree.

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


def index_info(entries: Mapping[str, Blob | None], hash_length: int) -> bytes:
    """The input of `git update-index -z --index-info`. Removals go first, so that a file can replace a folder."""
    ordered = sorted(entries.items(), key=lambda item: item[1] is not None)
    rows = ((blob or Blob("0", "0" * hash_length), path) for path, blob in ordered)
    return os.fsencode("".join(f"{blob.mode} {blob.id}\t{path}\0" for blob, path in rows))


def parse_raw(printed: str) -> dict[str, Difference]:
    """Reads what a diff prints with the options in RAW."""
    fields, found = printed.split("\0"), {}
    for facts, path in zip(fields[::2], fields[1::2], strict=False):
        old_mode, new_mode, old, new, _ = facts[1:].split(" ")
        before = Blob(old_mode, old) if old_mode != "000000" else None
        found[path] = Difference(before, Blob(new_mode, new) if new_mode != "000000" else None)
    return found


def mode_of(node: Node) -> str:
    return _LINK if node.kind == "link" else _PROGRAM if node.mode & 0o100 else IN_WORK_TREE.mode


@dataclass(frozen=True)
class Repository:
    """Paths start from the workspace, even where that is not the repository's top."""

    sandbox: WorkTree
    git: SandboxGit
    prefix: str  # The folder in which git runs, from the top.
    git_folder: str
    head: str  # Without a commit, the empty tree.
    has_commits: bool
    branch: str
    has_own_filter: bool  # Its settings name one, which is turned off here.

    @classmethod
    async def open(cls, sandbox: WorkTree, folder: str = ".") -> "Repository":
        git = SandboxGit(folder, sandbox)
        if len(fields := os.fsdecode(await git.script(_OPEN, compares_files=False)).split("\n")) < 6:
            raise GitError("git says: this is no work tree.")
        _, prefix, git_folder, head, branch, *programs = fields
        has_filter = any(name.startswith("filter.") for name in programs)
        return cls(sandbox, git, prefix, git_folder, head.lstrip("-"), head[0] != "-", branch, has_filter)

    def using(self, **variables: str) -> "Repository":
        return replace(self, git=replace(self.git, env=variables))

    def from_workspace(self, path: str) -> str:
        """Converts a path that starts from the repository's top."""
        if not self.prefix and self.git.folder == ".":
            return path
        return posixpath.normpath(posixpath.join(self.git.folder, posixpath.relpath(f"/{path}", f"/{self.prefix}")))

    async def ask(self, *arguments: str) -> str:
        """Git's output, or "" if git fails."""
        return await self.git.ask(*arguments)

    async def commit_named(self, name: str) -> str:
        return await self.ask("rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")

    async def empty_tree(self) -> str:
        return await self.ask("hash-object", "-t", "tree", "/dev/null")

    async def commits(self, *revisions: str) -> list[str]:
        """A line for each commit, latest first."""
        found = await self.ask("rev-list", "--oneline", "--no-color", *revisions, "--")
        return found.split("\n") if found else []

    async def stashes(self) -> list[Stash]:
        """The latest stash comes first."""
        lines = await self.commits("-g", refs.STASH)
        return [Stash(line.split()[0], line.partition(": ")[2]) for line in lines]

    async def differences(self, command: str, *arguments: str) -> dict[str, Difference]:
        """`command` is `diff`, `diff-index` or `diff-tree`."""
        script = shlex.join(["git", "-c", "diff.relative=false", command, *RAW, *arguments])
        if command == "diff":
            script = _ON_COPY_OF_INDEX.format(index=shlex.quote(f"{self.git_folder}/index"), script=script)
        found = parse_raw(os.fsdecode(await self.git.script(script, command != "diff-tree")))
        return {self.from_workspace(path): sides for path, sides in found.items()}

    async def untracked(self, *pathspecs: str) -> list[str]:
        found = await self.ask("ls-files", "-z", "--others", "--full-name", "--exclude-standard", "--", *pathspecs)
        return [self.from_workspace(path).rstrip("/") for path in found.split("\0") if path]

    async def nodes(self, blobs: Iterable[Blob | None]) -> dict[Blob, Node]:
        """Reads the stored blobs. A file that is too large, or missing from a partial clone, has no data."""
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
            if data is None and blob.id in contents:
                found[blob] = found[blob]._replace(why_unread=_NOT_DOWNLOADED)
        return found

    async def _contents(self, ids: Sequence[str]) -> dict[str, bytes | None]:
        """Leaves out objects that are too large. An object that the repository lacks maps to None."""
        if not ids:
            return {}
        script = _READ_OBJECTS.format(ids=" ".join(ids), most=MAX_FILE)
        output, found, position = await self.git.script(script, compares_files=False), dict[str, bytes | None](), 0
        while (end := output.find(b"\n", position)) > 0:
            name, *_, size = output[position:end].decode().split()
            position = end + 1 + (int(size) + 1 if size.isdigit() else 0)
            found[name] = output[end + 1 : position - 1] if size.isdigit() else None
        return found

    async def id_of(self, path: str, data: bytes) -> str:
        """The object that git would make of these bytes at that path, with its line ends converted."""
        return await self.git.ask_script(f"{printing(data)} | git hash-object --stdin --path={shlex.quote(path)}")

    async def filtered(self, paths: Sequence[str]) -> set[str]:
        """The paths that git passes through a filter."""
        return with_filter(await self.ask("check-attr", "-z", "filter", "--", *paths)) if paths else set()

    async def changes(self, differences: Mapping[str, Difference]) -> list[Change]:
        """Git knows only whether a file can be run, so the rest of a mode is taken from the work tree."""
        in_tree = [path for path, (_, after) in differences.items() if after and not after.is_stored]
        stored, now = await asyncio.gather(
            self.nodes(blob for sides in differences.values() for blob in sides),
            self.sandbox.nodes_at(in_tree),
        )
        found = []
        for path, (before, after) in differences.items():
            old, new = stored.get(before) if before else None, stored.get(after, now.get(path)) if after else None
            if old and new and old.kind == new.kind and mode_of(old) == mode_of(new):
                old = old._replace(mode=new.mode)
            found.append(Change(path, old, new))
        return found
