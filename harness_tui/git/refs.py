"""Reads a repository's refs from its files, which is quick enough to do while git waits."""

import contextlib
import os
import re
from pathlib import Path

from harness_tui.policy.paths import in_git_folder

STASH, STASH_LOG = "refs/stash", "logs/refs/stash"


def belongs_to_git(path: str) -> bool:
    """Takes a recorded path. Outside the workspace, only its repository is recorded."""
    return path.startswith("/") or in_git_folder(path)


def is_lock(path: str) -> bool:
    return path.endswith(".lock") and belongs_to_git(path)


def is_git_folder(folder: str) -> bool:
    return os.path.isdir(f"{folder}/objects") or os.path.isfile(f"{folder}/commondir")


def splits(path: str) -> list[tuple[str, str]]:
    """The ways in which a path could be a repository's folder and a ref."""
    return [(path[: found.start()], path[found.end() :]) for found in re.finditer(r"/(?=refs/|HEAD$)", path)]


def locate(path: str) -> tuple[str, str] | None:
    return next((split for split in splits(path) if is_git_folder(split[0])), None)


def value_at(path: str, pending: str = "") -> str:
    """Empty if the path is no ref. `pending` is a file that is about to replace the ref."""
    return value(*found, pending) if (found := locate(path)) else ""


def value(folder: str, name: str, pending: str = "") -> str:
    """An object's name or `ref: …`. For the stash, a line for each entry, oldest first."""
    if name == STASH:
        return stash_in(_text(f"{folder}/{STASH_LOG}"))
    if loose := _text(pending or f"{folder}/{name}").strip():
        return loose
    packed, found, _ = _text(f"{folder}/packed-refs").partition(f" {name}\n")
    return packed.rpartition("\n")[2] if found else ""


def stash_in(log: str) -> str:
    return "\n".join(map(" ".join, re.findall(r"^\w+ (\w+) [^\t\n]*\t?(.*)", log, re.MULTILINE)))


def packed_in(text: str) -> dict[str, str]:
    return {name: held for held, name in re.findall(r"^(\w+) (refs/.*)", text, re.MULTILINE)}


def unpacked(folder: str, pending: str) -> dict[str, str]:
    """The refs that disappear, with their values, if the file `pending` replaces `packed-refs`."""
    old, new = packed_in(_text(f"{folder}/packed-refs")), packed_in(_text(pending))
    return {name: old[name] for name in old.keys() - new.keys() if not os.path.exists(f"{folder}/{name}")}


def _text(path: str) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode(Path(path).read_bytes()) if os.path.isfile(path) else ""
    return ""
