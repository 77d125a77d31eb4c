"""Finds the git repository around a folder on this machine, without running git."""

import os
from pathlib import Path
from typing import NamedTuple


class GitFolders(NamedTuple):
    root: str
    own: str  # The folder with this work tree's HEAD and index. Empty if `.git` leads nowhere.
    common: str  # The folder with the objects and refs, which differs in a linked work tree.


def find_repository(folder: str) -> GitFolders | None:
    root = next((above for above in (Path(folder), *Path(folder).parents) if os.path.exists(above / ".git")), None)
    if not root:
        return None
    own = root / ".git"
    if os.path.isfile(own):
        own = root / own.read_text(errors="replace").removeprefix("gitdir:").strip()
    common = common_folder(str(own))
    if not os.path.isdir(f"{common}/objects"):
        return GitFolders(str(root), "", "")
    return GitFolders(str(root), os.path.realpath(own), common)


def common_folder(own: str) -> str:
    pointer = Path(own, "commondir")
    return os.path.realpath(Path(own, pointer.read_text(errors="replace").strip()) if os.path.isfile(pointer) else own)
