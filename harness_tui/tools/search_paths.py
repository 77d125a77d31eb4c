"""What `glob` and `grep` share: matching paths, and saying what a search left out."""

import posixpath
import re

from harness_tui.errors import ToolError
from harness_tui.files import Listing
from harness_tui.fs.ignore import glob_matcher
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import one_line, some

MAX_PATHS = 500


def matching(files: list[str], pattern: str, folder: str = "") -> list[str]:
    """Each file is matched from `folder`. Brackets also stand for themselves, as in `app/[id]`."""
    pattern, start = pattern.removeprefix("./"), len(posixpath.join(folder, ""))
    try:
        matches = glob_matcher(pattern)
        literally = glob_matcher(re.sub(r"(?<!\\)[\[\]]", r"\\\g<0>", pattern)) if "[" in pattern else None
    except (ValueError, re.error) as error:
        raise ToolError(f"{pattern!r} is not a valid glob: {error}") from error
    return [path for path in files if matches(path[start:]) or (literally and literally(path[start:]))]


async def named_folder(sandbox: BaseSandbox, folder: str, pattern: str) -> tuple[str, str]:
    """The deepest folder that the pattern names outright, which may be ignored or a link, and the pattern's rest."""
    if pattern.startswith("~/"):
        pattern = (await sandbox.resolve(["~"]))[0] + pattern[1:]
    folder = (await sandbox.resolve([folder]))[0] if folder.startswith("~") else folder
    pattern = posixpath.join(folder, pattern) if "/" in pattern.removeprefix("./") else pattern.removeprefix("./")
    if "/" not in pattern:
        return _from_workspace(sandbox, folder or "."), pattern
    parts = _from_workspace(sandbox, pattern).split("/")
    depth = 0 if parts[0] else 1
    while depth < len(parts) - 1 and "*" not in parts[depth] and await sandbox.stat("/".join(parts[: depth + 1])):
        depth += 1
    return "/".join(parts[:depth]) or ("." if parts[0] else "/"), "/" + ("/".join(parts[depth:]) or "**")


def _from_workspace(sandbox: BaseSandbox, path: str) -> str:
    return "." if path == sandbox.command_directory else path.removeprefix(f"{sandbox.command_directory}/")


async def left_out(sandbox: BaseSandbox, folder: str, listing: Listing) -> list[str]:
    """Sentences for a search that found nothing."""
    sentences = []
    if not folder.startswith("/") and not (folder and sandbox.ignored(folder, True)):
        entries = [entry for entry in await sandbox.list_folder(folder) if entry.ignored and entry.name != ".git"]
        ignored = sorted(posixpath.join(folder, entry.name) + ("/" if entry.is_folder else "") for entry in entries)
        examples = f", such as {named(ignored)}" if ignored else ""
        sentences.append(f"Ignored files were left out{examples}. Give an ignored folder as `path` to look in it.")
    if links := sorted(set(listing.links).intersection(listing.files)):
        sentences.append(f"Links were not followed: {named(links)}. Give one as `path` to follow it.")
    return sentences


def named(paths: list[str]) -> str:
    return one_line(some(paths, 8))


def cut_notice(listing: Listing) -> list[str]:
    return [] if listing.complete else ["[Cut: the workspace is too large to list whole. Name a folder.]"]
