"""Applies a list of changes without overwriting anything that is not as expected."""

import errno
import posixpath
from collections.abc import Sequence

from harness_tui.errors import HarnessError, explain
from harness_tui.sandbox.base import Backend, ResultUnknownError
from harness_tui.sandbox.files import Change, same


async def obstacle(backend: Backend, change: Change) -> str:
    """Why a change cannot be made now."""
    if change.conflict:
        return change.conflict
    parent = posixpath.dirname(posixpath.normpath(backend.absolute(change.path)))
    if await backend.resolve([parent]) != [parent]:
        return "a folder above it is now a link"
    large = change.before is not None and change.before.data is None
    now = await backend.node(change.path, -1) if large else await backend.node(change.path)
    return "" if same(now, change.before) else "it has changed since"


async def apply(backend: Backend, changes: Sequence[Change]) -> tuple[list[Change], list[Change]]:
    """Returns the changes that were made, and the others, each with its conflict."""

    def empties(change: Change) -> bool:
        return change.after is None or (
            change.before is not None and change.before.kind == "folder" != change.after.kind
        )

    # Children go before the folder that is removed, and after the folder that is made.
    ordered = sorted(filter(empties, changes), key=lambda change: change.path, reverse=True)
    ordered += sorted((change for change in changes if not empties(change)), key=lambda change: change.path)
    made, left, locked = [], [], []
    for change in ordered:
        try:
            if not (conflict := await obstacle(backend, change)):
                after = change.after
                if after and after.kind == "folder" and after.mode & 0o700 != 0o700:
                    locked.append(change)
                    after = after._replace(mode=after.mode | 0o700)
                await backend.put(change.path, after)
        except ResultUnknownError:
            raise
        except (OSError, HarnessError) as error:
            full = isinstance(error, OSError) and error.errno in (errno.ENOTEMPTY, errno.EEXIST)
            conflict = "it holds other files" if full else explain(error)
        if conflict:
            left.append(change._replace(conflict=conflict))
        else:
            made.append(change)
    for change in reversed(locked):
        await backend.put(change.path, change.after)
    return made, left
