"""Adds the package managers' folders to a command's limits: the person's to read, and the project's to write."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from harness_tui.confinement.caches import GENERAL, Caches, FoundStore
from harness_tui.confinement.limits import Layers, Limits
from harness_tui.errors import SandboxError
from harness_tui.fs import disk
from harness_tui.policy.paths import inside

_MAX_LISTING = 64 << 20
CacheUse = Literal[
    "none",  # The command is offline, and all that it writes to a cache is dropped.
    "offline",  # It has the project's own folders, but what it writes over the person's is dropped.
    "downloads",  # All that it writes lasts.
]


def readable(stores: Sequence[FoundStore]) -> list[str]:
    """All that a command may get to see of the person's folders."""
    return [path for found in stores for path in (*found.shared, *found.installed)]


def mounted(
    limits: Limits, stores: Sequence[FoundStore], caches: Caches, use: CacheUse, layers: dict[str, Layers]
) -> Limits:
    """`layers` are the overlays on the person's folders, if the machine has those. Blocks."""
    places = {path: name for path, name in _replaced(limits, stores).items() if path not in layers}
    own = {path: caches.own(name) for path, name in places.items() if use != "none"}
    empty = [path for path in places if use == "none" and not inside(str(Path.home()), path)]
    shown = [*limits.readable, *(path for found in stores for path in found.installed)]
    for found in (found for found in stores if found.store.listed_in and found.path in own and not layers):
        _copy_listed(found, limits.workspace.source, own[found.path])
        shown = [path for path in shown if path not in found.installed]
    if use != "downloads":  # The command could not fill the project's folder.
        needed = (path for found in stores if found.store.is_read_by_builds for path in found.shared)
        shown += (path for path in needed if not _is_filled(own, path))
    shown = [path for path in shown if path not in own and not any(inside(top, path) for top in layers)]
    writable = {**limits.writable, **own}
    return limits._replace(readable=shown, writable=writable, empty=[*limits.empty, *empty], layers=layers)


def _replaced(limits: Limits, stores: Sequence[FoundStore]) -> dict[str, str]:
    """The outermost folders that tools write, each with the name of the project's own."""
    general = f"{Path.home()}/{GENERAL}", limits.environment.get("XDG_CACHE_HOME", "").rstrip("/")
    wanted = dict.fromkeys(filter(os.path.isabs, general), GENERAL)
    for found in sorted(stores, key=lambda found: found.path):
        if found.store.is_written and not any(inside(above, found.path) for above in wanted):
            wanted[found.path] = found.store.name

    def has_place(path: str) -> bool:
        """Nothing can be made inside a read-only folder, not even a place to mount on."""
        is_within = any(inside(folder, path) for folder in limits.readable)
        return not is_within or (os.path.isdir(path) and os.path.realpath(path) == path)

    return {path: name for path, name in wanted.items() if has_place(path) and not inside(limits.workspace.place, path)}


def _copy_listed(found: FoundStore, workspace: str, own: str) -> None:
    """The tool adds to the same folder that builds read, so without an overlay that folder cannot be the person's."""
    for theirs in found.installed:
        with contextlib.suppress(OSError, SandboxError), contextlib.ExitStack() as stack:
            listed = os.fsdecode(disk.read(f"{workspace}/{found.store.listed_in}", _MAX_LISTING)[0])
            part = os.path.basename(theirs)
            os.makedirs(f"{own}/{part}", exist_ok=True)
            ours = os.open(f"{own}/{part}", os.O_DIRECTORY | os.O_NOFOLLOW)  # A command could have left a link there.
            stack.callback(os.close, ours)
            draft = stack.enter_context(tempfile.TemporaryDirectory(dir=os.path.dirname(own)))
            needed = set(re.findall(f"/{re.escape(part)}/([^/]+)/", listed)) - set(os.listdir(ours))
            for name in needed.intersection(os.listdir(theirs)):
                os.rename(shutil.copyfile(f"{theirs}/{name}", f"{draft}/{name}"), name, dst_dir_fd=ours)


def _is_filled(own: dict[str, str], path: str) -> bool:
    folders = (os.path.join(source, below) for top, source in own.items() if (below := inside(top, path)))
    return any(os.path.isdir(folder) and os.listdir(folder) for folder in folders)


def at_own_paths(limits: Limits, stores: Sequence[FoundStore], cache: str) -> Limits:
    """Without mounts, variables lead to the person's folder where builds need that, and otherwise into `cache`."""
    environment, shown = {**limits.environment, "XDG_CACHE_HOME": cache}, list(limits.readable)
    for found in stores:
        theirs = readable([found]) if found.store.is_read_by_builds else found.installed
        shown += theirs
        if variable := found.store.variable:
            environment.pop(variable.upper(), None)
            environment[variable] = found.path if theirs else f"{cache}/{found.store.name}"
    return limits._replace(environment=environment, readable=shown)
