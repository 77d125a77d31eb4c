"""Carries one side's edits of a file to the place where the other side has moved it."""

import posixpath
from collections.abc import Callable, Container, Sequence

from harness_tui.files import Change, Node, digest
from harness_tui.formats.line_merge import is_alike, merge


def may_be_moved(change: Change) -> bool:
    """Whether one side has changed the file, and the other side lacks it."""
    return bool(change.conflict) and bool(change.before) != bool(change.after)


def followed(
    changes: Sequence[Change], opposite: Sequence[Change], base_of: Callable[[str], Node | None]
) -> list[Change]:
    """`opposite` are the changes that would go the other way. This function blocks."""
    found, taken = {change.path: change for change in changes}, set[str]()
    for change in filter(may_be_moved, changes):
        base, edited = base_of(change.path), change.before or change.after
        if not (base and base.data and edited and edited.kind == "file" and edited.data is not None):
            continue
        free = [one for one in (changes if change.before else opposite) if one.path not in taken]
        moved = _new_place(change.path, base.data, free)
        if not (moved and moved.after and (data := merge(base.data, edited.data, moved.after.data or b"")) is not None):
            continue
        taken.add(moved.path)
        merged = Node("file", moved.after.mode, data, digest(data))
        if change.before:
            found |= {change.path: change._replace(conflict=""), moved.path: Change(moved.path, None, merged)}
        else:
            del found[change.path]
            found[moved.path] = Change(moved.path, moved.after, merged)
    return list(found.values())


def moved_to(paths: Container[str], changes: Sequence[Change]) -> list[str]:
    """Where these changes move any of the paths."""
    gone = (one for one in changes if one.path in paths and one.before and one.before.data and not one.after)
    edited = (_new_place(one.path, one.before.data or b"", changes) for one in gone if one.before)
    moved = (one for one in changes if one.after and one.after.moved_from in paths)
    return [one.path for one in (*moved, *edited) if one]


def _new_place(path: str, old: bytes, changes: Sequence[Change]) -> Change | None:
    """The change that adds the moved file, if exactly one fits."""
    added = ((one, one.after) for one in changes if one.after and not (one.before or one.conflict))
    alike = [one for one, new in added if new.kind == "file" and not new.moved_from and is_alike(old, new.data or b"")]
    best = [one for one in alike if posixpath.basename(one.path) == posixpath.basename(path)] or alike
    return best[0] if len(best) == 1 else None
