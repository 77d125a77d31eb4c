"""Adds the package managers' folders to a command's limits: the person's to read, and the project's to write."""

import os
from collections.abc import Sequence
from pathlib import Path

from harness_tui.confinement.caches import GENERAL, Caches, FoundStore
from harness_tui.confinement.limits import Layers, Limits
from harness_tui.policy.paths import inside


def readable(stores: Sequence[FoundStore]) -> list[str]:
    """All that a command may get to see of the person's folders."""
    return [path for found in stores for path in (*found.shared, *found.installed)]


def layers_of(stores: Sequence[FoundStore], caches: Caches, written: str) -> dict[str, Layers]:
    shared = {path: name for found in stores for path, name in found.shared.items()}
    return {path: caches.layers(path, name, written) for path, name in shared.items()}


def mounted(
    limits: Limits, stores: Sequence[FoundStore], caches: Caches | None, layers: dict[str, Layers], is_online: bool
) -> Limits:
    """Without `caches`, what the command writes in a store is dropped."""
    home, general = str(Path.home()), limits.environment.get("XDG_CACHE_HOME", "")
    wanted = dict.fromkeys(filter(os.path.isabs, (f"{home}/{GENERAL}", general.rstrip("/"))), GENERAL)
    for found in sorted(stores, key=lambda found: found.path):
        if found.store.is_written and not any(inside(above, found.path) for above in wanted):
            wanted[found.path] = found.store.name

    def has_place(path: str) -> bool:
        """Nothing can be made inside a read-only folder, not even a place to mount on."""
        is_within = any(inside(folder, path) for folder in limits.readable)
        return not is_within or (os.path.isdir(path) and os.path.realpath(path) == path)

    places = [path for path in wanted if has_place(path) and not inside(limits.workspace.place, path)]
    own = {path: caches.own(wanted[path]) for path in places if caches and path not in layers}
    empty = [path for path in places if not (caches or inside(home, path) or path in layers)]
    shown = [*limits.readable, *(path for found in stores for path in found.installed)]
    if not is_online:  # An offline command cannot download what the project's folder lacks.
        needed = (path for found in stores if found.store.is_read_by_builds for path in found.shared)
        shown += (path for path in needed if not _is_filled(own, path))
    shown = [path for path in shown if path not in own and not any(inside(top, path) for top in layers)]
    writable = {**limits.writable, **own}
    return limits._replace(readable=shown, writable=writable, empty=[*limits.empty, *empty], layers=layers)


def _is_filled(own: dict[str, str], path: str) -> bool:
    folders = (os.path.join(source, below) for top, source in own.items() if (below := inside(top, path)))
    return any(os.path.isdir(folder) and os.listdir(folder) for folder in folders)


def at_own_paths(limits: Limits, stores: Sequence[FoundStore], cache: str) -> Limits:
    """Without mounts, variables lead to the person's folder where builds need that, and otherwise into `cache`."""
    environment, shown = {**limits.environment, "XDG_CACHE_HOME": cache}, list(limits.readable)
    for found in stores:
        theirs = [*found.shared, *found.installed] if found.store.is_read_by_builds else found.installed
        shown += theirs
        if variable := found.store.variable:
            environment.pop(variable.upper(), None)
            environment[variable] = found.path if theirs else f"{cache}/{found.store.name}"
    return limits._replace(environment=environment, readable=shown)
