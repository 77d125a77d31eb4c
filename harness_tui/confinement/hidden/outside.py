"""Finds the secret files in the folders outside the workspace that confined commands are to read."""

import os
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from harness_tui.fs import disk
from harness_tui.fs.index import Index
from harness_tui.git import discovery
from harness_tui.paths import holds_private
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.paths import inside, is_secret

_MAX_FILES = 200  # Of a rule that covers only some files of a folder, since each is a mount.


class Outside(NamedTuple):
    """Absolute paths."""

    readable: list[str]
    secrets: list[str]
    specials: list[str]


class OutsideFolders:
    """The methods block. A folder that is too large to search is not shown."""

    def __init__(self) -> None:
        self._indexes: dict[str, Index] = {}

    def search(self, folders: Iterable[str], rules: FileRules, added: Iterable[Index], own: Sequence[str]) -> Outside:
        """`rules` are the `read:` rules. What lies in the `own` folders is left to the caller."""
        self._indexes |= {index.root: index for index in added}
        found, starts = Outside([], [], []), {start: False for _, start, _ in rules.globs()}
        starts = {start: rules.covers_all_in(start) for start in starts} | dict.fromkeys(folders, True)
        for start, is_whole in starts.items():
            if holds_private(start) or is_secret(f"{start}/file") or any(inside(top, start) for top in own):
                continue
            if os.path.isdir(start):
                self._add_folder(start, rules, is_whole, found)
            elif os.path.isfile(start) and not is_secret(start):
                found.readable.append(start)
        for paths in (found.secrets, found.specials):
            paths[:] = sorted({path for path in paths if not any(inside(top, path) for top in own)})
        return found

    def _add_folder(self, folder: str, rules: FileRules, is_whole: bool, found: Outside) -> None:
        index = self._indexes[folder] = self._indexes.get(folder) or Index(folder)
        if not (sensitive := index.sensitive_paths()).complete:
            return
        if not is_whole:
            files = (f"{folder}/{path}" for path in index.listing().searchable(set()))
            covered = list(filter(rules.covering, files))
            found.readable.extend(covered if len(covered) <= _MAX_FILES else ())
            return
        found.secrets.extend(f"{folder}/{path}" for path in sensitive.secrets)
        found.specials.extend(f"{folder}/{path}" for path in sensitive.specials)
        found.readable.append(folder)
        repository = discovery.find_repository(folder)
        if repository and repository.root == folder and _is_linked_work_tree(repository):
            found.readable.append(repository.common)


def _is_linked_work_tree(found: discovery.GitFolders) -> bool:
    """The repository must name the work tree too, or a `.git` file could make any repository readable."""
    pointer = disk.small_file(f"{found.own}/gitdir") or b""
    return os.path.realpath(os.path.join(found.own, os.fsdecode(pointer).strip())) == f"{found.root}/.git"
