"""Writes the hidden paths as git attributes, so that git prints no line of any version of them."""

import itertools
import posixpath
import re
from collections.abc import Iterable, Iterator

from harness_tui.policy import paths
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.shell.words import literal_pattern

_MAX_STARS = 5


def _in_any_case(pattern: str) -> str:
    return re.sub(r"[a-z]", lambda letter: f"[{letter[0]}{letter[0].upper()}]", pattern)


_SECRETS = [
    *(f"{_in_any_case(name)} -diff" for name in paths.SECRET_NAMES),
    *(f"**/{_in_any_case(folder)}/** -diff" for folder in paths.SECRET_FOLDERS),
    f"**/{_in_any_case(paths.DOCKER_LOGINS)} -diff",
    *(f"{_in_any_case(name)} !diff" for name in paths.PUBLIC_NAMES),
]


def line(pattern: str, attribute: str) -> str:
    escaped = pattern.replace("\\", "\\\\\\\\").replace('"', '\\"').replace("\n", "\\n")
    return f'"{escaped}" {attribute}'


def for_hidden(file_rules: FileRules, repositories: Iterable[str]) -> str:
    """The text of one attributes file for all `repositories`, which are the paths from the workspace to each root."""
    denied = (
        pattern
        for repository in repositories
        for root, start, rest in file_rules.hiding.globs()
        for pattern in _patterns(posixpath.normpath(posixpath.join(root, repository)), start, rest)
    )
    return "\n".join([*_SECRETS, *(line(pattern, "-diff") for pattern in dict.fromkeys(denied)), ""])


def _patterns(repository: str, start: str, rest: str) -> Iterator[str]:
    """Where git's patterns cannot say exactly the same, they cover more."""
    if below := paths.inside(repository, start):
        top = "" if below == "." else f"/{literal_pattern(below)}"
        globs = {glob for form in (rest, rest.replace("**/", "")) for glob in _across_folders(form.rstrip("/"))}
        found = [f"{top}/{glob}".rstrip("/") for glob in sorted(globs)]
    elif paths.inside(start, repository):
        found = [f"**/{rest.rstrip('/').rpartition('/')[2] or '*'}"]
    else:
        return
    for pattern in found:
        yield from filter(None, (pattern, f"{pattern}/**"))


def _across_folders(glob: str) -> Iterator[str]:
    """A rule's `*` crosses folders, and git's does not."""
    first, *pieces = re.split(r"\*+", glob)
    if len(pieces) > _MAX_STARS:
        yield f"{first}*"
        return
    for stars in itertools.product(("*", "*/**/*"), repeat=len(pieces)):
        yield first + "".join(star + piece for star, piece in zip(stars, pieces, strict=True))
