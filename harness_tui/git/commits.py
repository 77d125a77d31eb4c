"""Reads commits from a repository on this machine, and builds the script that writes them anew. This blocks."""

import os
import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from harness_tui.git.command import LocalGit, printing
from harness_tui.git.repository import RAW, Difference, parse_raw


class StoredCommit(NamedTuple):
    id: str
    parent: str  # The first. Empty if it has none.
    tree: str
    author: tuple[str, str, str]  # The name, the address and the date.
    message: str
    is_signed: bool

    @property
    def title(self) -> str:
        return self.message.partition("\n")[0]

    def changes(self, git: LocalGit) -> dict[str, Difference]:
        """Paths start from the repository's root."""
        sides = (self.parent, self.id) if self.parent else ("--root", "--no-commit-id", self.id)
        return parse_raw(git.run("diff-tree", "-r", "--ignore-submodules=none", *RAW, *sides))


def read(git: LocalGit, *revisions: str) -> list[StoredCommit]:
    """Along first parents, oldest first."""
    listed = git.run("rev-list", "--first-parent", "--reverse", "--ignore-missing", *revisions, "--")
    return [_parse(name, git.script(f"git cat-file commit {name}", compares_files=False)) for name in listed.split()]


def _parse(name: str, stored: bytes) -> StoredCommit:
    head, _, message = os.fsdecode(stored).partition("\n\n")
    fields = dict(line.partition(" ")[::2] for line in reversed(head.split("\n")))
    (author,) = re.findall(r"(.*?) ?<(.*)> (.*)", fields["author"])
    is_signed = any(field.startswith("gpgsig") for field in fields)
    return StoredCommit(name, fields.get("parent", ""), fields["tree"], author, message, is_signed)


def rewriting(parent: str, wanted: Sequence[StoredCommit], known: Sequence[StoredCommit], signs: bool) -> str:
    """A script that chains the trees of `wanted` on `parent`, and leaves the last commit in `$tip`.

    A `known` commit that is the same in all that matters stays, so that a branch which has been pushed only grows.
    """
    same = {(one.parent, one.tree, one.message): one.id for one in known if one.is_signed or not signs}
    rest = list(wanted)
    while rest and (found := same.get((parent, rest[0].tree, rest[0].message))):
        parent, rest = found, rest[1:]
    lines = [f"tip={parent}"]
    for commit in rest:
        name, address, date = map(shlex.quote, commit.author)
        author = f"GIT_AUTHOR_NAME={name} GIT_AUTHOR_EMAIL={address} GIT_AUTHOR_DATE=@{date}"
        write = f"git commit-tree {'-S ' * signs}${{tip:+-p $tip}} {commit.tree}"
        lines.append(f"tip=$({printing(os.fsencode(commit.message))} | {author} {write}) || exit")
    return "\n".join(lines)
