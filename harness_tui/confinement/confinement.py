"""Works out the limits of a command in a workspace on this machine, and runs the command within them."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from harness_tui import process
from harness_tui.confinement import detect, scratch, stores, toolchains
from harness_tui.confinement.caches import GENERAL, Caches, FoundStore
from harness_tui.confinement.copy.pool import CopyPool
from harness_tui.confinement.copy.relocation import Relocation
from harness_tui.confinement.enforcer import ConfinedCommand, Enforcer
from harness_tui.confinement.hidden import git_masks
from harness_tui.confinement.hidden.denied_files import DeniedFiles
from harness_tui.confinement.hidden.git_masks import GitMasks
from harness_tui.confinement.hidden.masks import (
    Mask,
    MaskChooser,
    MaskFiles,
    package_settings,
    too_many,
    with_extra_lines,
)
from harness_tui.confinement.hidden.outside import OutsideFolders
from harness_tui.confinement.limits import (
    MAX_HIDDEN,
    SHARED_MEMORY,
    ConfinementError,
    Layers,
    Limits,
    Overlay,
    Support,
    WorkspaceView,
)
from harness_tui.confinement.linux.bubblewrap import Bubblewrap
from harness_tui.confinement.mounts import TaskMounts
from harness_tui.confinement.options import SandboxOptions
from harness_tui.confinement.scratch import Scratch
from harness_tui.confinement.stores import CacheUse
from harness_tui.confinement.tool_settings import ToolSettings
from harness_tui.files import Listing
from harness_tui.fs import disk
from harness_tui.fs.added_folders import AddedFolders
from harness_tui.fs.index import Index, SensitivePaths
from harness_tui.git import discovery
from harness_tui.git.environment import with_settings
from harness_tui.paths import from_home, socket_folder
from harness_tui.policy.credentials import SECRET_NAME
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.paths import inside
from harness_tui.text import parents

_LFS_PLACE = "/.harness-tui-lfs"
Borrow = Callable[[], contextlib.AbstractContextManager[Mapping[str, str]]]


class HiddenPaths(NamedTuple):
    """Paths start from the workspace, or are absolute."""

    masks: dict[str, Mask]
    specials: list[str]  # Sockets, FIFOs, and the system's own secrets.
    whole_repository: bool  # Whether the rest of the repository was searched for secrets too.
    found: SensitivePaths  # In the workspace itself.
    rules: FileRules  # The deny rules that hide files.
    outside: list[str]  # What is readable by a rule or as an added folder, now that its secret files are known.
    tools: ToolSettings
    stores: list[FoundStore]


async def _no_rules() -> FileRules:
    return FileRules()


class Confinement:
    def __init__(
        self, index: Index, place: str, options: SandboxOptions, borrow: Borrow, mounts: TaskMounts | None
    ) -> None:
        self.read_only = WorkspaceView(index.root, place)
        self.mounts = mounts
        self.in_repository = index.root if mounts else place  # A copy without mounts uses its original's repository.
        self.support = Support("this machine has not been probed")
        self.borrow = borrow
        self.index = index
        self.added = AddedFolders(index.root)
        self.caches = Caches(place, options.settings.cache_mb << 20)
        self.options = options
        self.file_rules: Callable[[], Awaitable[FileRules]] = _no_rules
        self._enforcer: Enforcer | None = None
        self._masks = MaskChooser(index.root, self.in_repository)
        self._denied = DeniedFiles(index.root, self.in_repository)
        self._denied_in_original = DeniedFiles(place, place)
        self._git_masks = GitMasks(self.in_repository)
        self._outside = OutsideFolders()
        self._overlays_caches: bool | None = None
        self._readable: dict[object, list[str]] = {}
        self._probing: asyncio.Task[None] | None = None

    @property
    def borrows_repository(self) -> bool:
        return self.in_repository != self.index.root

    def shown(self, path: str) -> str:
        """Where commands see a path that is outside the workspace."""
        return self.mounts.shown(path) if self.mounts else path

    def folder(self, name: str) -> Path:
        """A working folder of the session's. It is not in the home folder, which may be an overlay's lower layer."""
        folder = socket_folder() / f"{self.options.name}.scratch" / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def scratch(self) -> Scratch:
        mounted = [self.read_only.place, str(Path.home()), *self.added.roots.values()]
        mounted = mounted if self.support.namespaces else [scratch.PLACE]
        return Scratch(self.folder("tmp"), mounted)

    @property
    def dropped(self) -> Path:
        """Holds each command's temporary folders, such as its private /tmp where there are no namespaces."""
        return self.folder("dropped").resolve()

    def own_folders(self) -> list[str]:
        """All that commands may write outside the workspace."""
        return [str(self.dropped), self.scratch.folder, os.path.realpath(self.caches.folder)]

    @cached_property
    def copies(self) -> CopyPool:
        return CopyPool(self.index, lambda: self.folder("copies"), can_mount=self.support.namespaces)

    @property
    def enforcer(self) -> Enforcer:
        if not self._enforcer:
            raise ConfinementError(self.support.obstacle)
        return self._enforcer

    @property
    def bubblewrap(self) -> Bubblewrap:
        if not isinstance(self._enforcer, Bubblewrap):
            raise ConfinementError(self.support.no_bubblewrap)
        return self._enforcer

    def unconfined(self, view: WorkspaceView, directory: str) -> list[str]:
        """The start of a command line that sees this view of the workspace, and has no limits."""
        return self.bubblewrap.unconfined(view, directory) if self.support.namespaces else []

    def clean_up(self) -> None:
        self._masks.close()
        self.copies.close()
        del self.copies
        disk.remove_tree(socket_folder() / f"{self.options.name}.scratch")

    async def probe(self) -> Support:
        async def once() -> None:
            self._enforcer, self.support = await detect.choose(self.folder("probe"))
            if not self.support.namespaces:
                self.read_only = WorkspaceView(self.index.root, self.index.root)
            disk.remove_tree(self.folder("probe"))

        self._probing = self._probing or asyncio.create_task(once())
        await asyncio.shield(self._probing)
        return self.support

    async def listing(self) -> Listing:
        return await asyncio.to_thread(self.index.listing)

    async def run(
        self,
        invocation: ConfinedCommand,
        *,
        view: WorkspaceView | None = None,
        env: Mapping[str, str] | None = None,
        lasting: bool = False,
        read_masks: Callable[[dict[str, Mask]], None] | None = None,
        relocation: Relocation | None = None,
        overlays: Mapping[str, Overlay] | None = None,
    ) -> int | None:
        """Runs offline, and read-only if there is no view. `lasting` gives the session's /tmp and caches.

        `overlays` take the writes to the added folders, by their names.
        """
        hidden = await self.hidden()
        # A search must not fail on a mask. But a preview must, since what it made from a mask could be applied.
        masks = {path: mask.closed() if view else mask.emptied() for path, mask in hidden.masks.items()}
        hidden = hidden._replace(masks=masks, whole_repository=hidden.whole_repository or view is None)
        writes_git, roots = bool(view and os.path.isdir(f"{view.source}/.git")), self.added.roots
        use: CacheUse = "offline" if lasting else "none"
        async with self.limits(view or self.read_only, hidden, env or {}, use, writes_git) as (limits, mask_files):
            added = {roots[name]: Layers([roots[name]], overlay) for name, overlay in (overlays or {}).items()}
            limits = limits._replace(layers={**limits.layers, **added})
            if relocation:
                readable = [*limits.readable, relocation.original, relocation.prefix]
                limits = limits._replace(readable=readable, environment=relocation.environment(limits.environment))
            code = await self.enforcer.run(limits, invocation)
            if read_masks:
                read_masks(mask_files.read())
            return code

    @contextlib.asynccontextmanager
    async def limits(
        self,
        view: WorkspaceView,
        hidden: HiddenPaths,
        env: Mapping[str, str],
        use: CacheUse,
        writes_git: bool,
        is_lent: Callable[[str], bool] = lambda _: False,
    ) -> AsyncIterator[tuple[Limits, MaskFiles]]:
        """A command that has the project's caches has the session's /tmp too."""
        tools, environment, lasting = hidden.tools, self.environment(), use != "none"
        environment |= tools.for_commands(lambda manager: manager.variables) | dict(env)
        logins = package_settings(tools, view.place, is_lent)
        readable = [*self._toolchains(environment, hidden.whole_repository), *hidden.outside, *tools.certificates()]
        readable += (path for path in tools.shown if path not in logins and not inside(view.place, path))
        limits = Limits(view, environment, readable, writable={}, empty=[], hidden=dict.fromkeys(hidden.specials, ""))
        if self.mounts:
            limits = limits._replace(joins=self.mounts.namespaces, readable=[*readable, self.mounts.history])
        limits = limits._replace(readable=_outermost(limits.readable))
        masks = hidden.masks | logins
        with contextlib.ExitStack() as stack:
            if lasting:
                stack.enter_context(self.caches.in_use())
            if self.borrows_repository or not writes_git:
                limits = stack.enter_context(self._with_own_lfs_store(limits))
            limits = stack.enter_context(self._with_git_masks(limits, hidden))
            if not self.support.namespaces:
                limits = stack.enter_context(self._at_own_paths(limits, masks, hidden.stores, lasting))
                shown = {} if view.writable else {path: mask for path, mask in hidden.masks.items() if mask.mode}
                mask_files = stack.enter_context(self._masks.made(shown, self.folder("masks")))
                files = {os.path.join(view.source, path): file for path, file in mask_files.files.items()}
                yield limits._replace(hidden={**limits.hidden, **files}), mask_files
                return
            borrowed = stack.enter_context(self.borrow())
            limits = limits._replace(
                workspace=view._replace(borrowed={**view.borrowed, **borrowed}),
                empty=[path for path in (scratch.PLACE, str(Path.home())) if path != "/"],
            )
            layers = await self._layers(hidden.stores, use, stack)
            limits = await asyncio.to_thread(stores.mounted, limits, hidden.stores, self.caches, use, layers)
            extended = with_extra_lines(tools, logins) if view != self.read_only else {}
            mask_files = stack.enter_context(self._masks.made(masks | extended, self.folder("masks")))
            files = dict(mask_files.files)
            given = {path: files.pop(path) for path in extended}  # These show even where the person has no such file.
            limits = limits._replace(hidden={**limits.hidden, **files}, given={**limits.given, **given})
            yield _with_scratch(limits, self.scratch.folder) if lasting else limits, mask_files

    async def _layers(
        self, found: Sequence[FoundStore], use: CacheUse, held: contextlib.ExitStack
    ) -> dict[str, Layers]:
        if not any(one.shared for one in found) or not self.support.overlay:
            return {}
        if self.caches.may_be_outdated:
            self.caches.may_be_outdated = False
            await asyncio.to_thread(self.caches.uncover, found)
        if use != "downloads":
            return self.caches.layers(found, "")
        can_write = await self.has_overlays_on_caches()
        return self.caches.layers(found, held.enter_context(self.caches.free_layer())) if can_write else {}

    async def has_overlays_on_caches(self) -> bool:
        """The project's cache may be on a disk that cannot take an overlay's writes, as with NFS."""
        if self._overlays_caches is None:
            with self.caches.in_use():
                self._overlays_caches = self.support.overlay and await detect.takes_overlay(
                    self.enforcer, self.caches.folder
                )
        return self._overlays_caches

    @contextlib.contextmanager
    def _with_own_lfs_store(self, limits: Limits) -> Iterator[Limits]:
        """Git LFS writes to its store even to compare a file, so it needs another where `.git` is read-only."""
        with scratch.temporary_folder(self.dropped) as folder:
            place = _LFS_PLACE if self.support.namespaces else folder
            environment = with_settings(limits.environment, {"lfs.storage": place})
            yield limits._replace(environment=environment, writable={place: folder})

    @contextlib.contextmanager
    def _with_git_masks(self, limits: Limits, hidden: HiddenPaths) -> Iterator[Limits]:
        place, is_mounted = self.in_repository, self.support.namespaces
        starts = [place, *(start for _, start, _ in hidden.rules.globs())]
        around = {found.root for found in map(discovery.find_repository, starts) if found} | self._masks.repositories
        roots = sorted(os.path.relpath(root, place) for root in around)
        roots += [os.path.dirname(path) or "." for path in hidden.found.protected if os.path.basename(path) == ".git"]
        with self._git_masks.made(hidden.rules, roots, hidden.masks, self.folder("masks"), is_mounted) as folder:
            place = git_masks.PLACE if is_mounted else folder
            environment = with_settings(limits.environment, {"include.path": f"{place}/{git_masks.SETTINGS}"})
            yield limits._replace(environment=environment, given={place: folder})

    @contextlib.contextmanager
    def _at_own_paths(
        self, limits: Limits, masks: Mapping[str, Mask], found: Sequence[FoundStore], lasting: bool
    ) -> Iterator[Limits]:
        """Without namespaces nothing can be mounted, so variables point at the temporary folder and the caches."""
        hidden = [os.path.join(self.read_only.source, path) for path in (*limits.hidden, *masks)]
        with scratch.temporary_folder(self.dropped) as own:
            for name in ("tmp", "cache", "shm"):
                os.mkdir(f"{own}/{name}")
            temporary, cache = (
                (self.scratch.folder, self.caches.own(GENERAL)) if lasting else (f"{own}/tmp", f"{own}/cache")
            )
            limits = stores.at_own_paths(limits, found, cache)
            yield limits._replace(
                environment={**limits.environment, "TMPDIR": temporary},
                writable={**limits.writable, temporary: temporary, cache: cache, SHARED_MEMORY: f"{own}/shm"},
                hidden=dict.fromkeys(hidden, ""),
            )

    async def hidden(self) -> HiddenPaths:
        return await asyncio.to_thread(self._hidden, await self.file_rules())

    def cannot_hide(self, hidden: HiddenPaths) -> list[str]:
        """The paths that a writing command could still read, since a Landlock right covers a whole folder."""
        writable = (path for path in hidden.masks if not os.path.isabs(path) or self.added.name_of(path))
        return [] if self.support.namespaces else list(writable)

    def _hidden(self, all_rules: FileRules) -> HiddenPaths:
        place, found, rules = self.in_repository, self.index.sensitive_paths(), all_rules.hiding
        added = self.added.present
        around = [_repository_around(folder) for folder in (place, *added)]
        own = [place, self.read_only.place, *([self.mounts.root] if self.mounts else ())]
        outside = self._outside.search([*around, *added], all_rules.readable, self.added.indexes.values(), own)
        large = next((one for one in added if one not in outside.readable), "") if found.complete else "the workspace"
        if large:
            raise ConfinementError(f"{from_home(large)} is too large to find its secret files")
        is_whole = around[0] in outside.readable
        secrets, specials = [*found.secrets, *outside.secrets], [*found.specials, *outside.specials]
        for path in self.mounts.secrets() if self.mounts else ():
            secrets += [inside(place, path) or path] if is_whole or inside(place, path) else []
        tools = ToolSettings(self.environment(), self.read_only.place, rules)
        in_stores = self.caches.stores(tools)
        denied = self._denied_files(rules, [*outside.readable, *stores.readable(in_stores)])
        masks = self._masks.choose(secrets, denied) | self._denied_in_shared_folders(rules)
        if len(masks) > MAX_HIDDEN:
            raise too_many()
        system = [path for path in toolchains.SYSTEM_SECRETS if not inside(path, place)]
        masks = {self.shown(path): mask for path, mask in masks.items()}
        specials = [*system, *map(self.shown, specials)]
        readable = [path for path in outside.readable if path != around[0]]
        return HiddenPaths(masks, specials, is_whole, found, rules, readable, tools, in_stores)

    def _denied_files(self, rules: FileRules, readable: Sequence[str]) -> list[str]:
        if not rules:
            return []
        place, around = self.in_repository, discovery.find_repository(self.in_repository)
        top = around.root if around and not inside(around.root, str(Path.home())) else place
        return self._denied.find(rules, top, [*self._toolchains(self.environment(), False), *readable])

    def _denied_in_shared_folders(self, rules: FileRules) -> dict[str, Mask]:
        """A task's large folders are the original's, and git tracks nothing in them."""
        place = self.read_only.place
        if not rules or not self.mounts or not (shared := self.mounts.shared_in(place)):
            return {}
        found = self._denied_in_original.find(rules, place, ())
        tops = {top: Mask("folder", is_denied=True) for top in shared if rules.covers_all_in(top)}
        within = (path for path in found if any(top in shared and top not in tops for top in parents(path)))
        kinds = {path: os.path.isdir(os.path.join(place, path)) for path in within}
        return tops | {path: Mask("folder" if kinds[path] else "blank", is_denied=True) for path in kinds}

    def environment(self) -> dict[str, str]:
        passed = self.options.settings.pass_env
        harmless = {
            name: value
            for name, value in with_settings(process.environment(passed), {}, drops=_is_secret_setting).items()
            if name in passed
            or name.startswith(("GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"))
            or not _is_secret_variable(name, value)
        }
        return harmless | {
            "PWD": self.read_only.place,
            "TMPDIR": scratch.PLACE,
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",  # The workspace is a mount, and its repository may lie above it.
        }

    def is_toolchain(self, path: str) -> bool:
        env, place = self.environment(), self.read_only.place
        in_stores = stores.readable(self.caches.stores(ToolSettings(env, place)))
        return toolchains.holds([*self._toolchains(env, False), *in_stores], place, path)

    def _toolchains(self, env: Mapping[str, str], whole_repository: bool) -> list[str]:
        """The readable paths, cached until the project's environment or a folder above the project changes."""
        place = self.read_only.place
        own = (Path(place, name) for name in (".venv", "venv", ".git/HEAD", ".git/config", ".git/hooks"))
        folders = (Path.home(), *own, *Path(place).parents[:-2])
        key = whole_repository, *(found and found.stamp for found in map(disk.lstat, map(str, folders)))
        if key not in self._readable:
            self._readable[key] = toolchains.readable(place, env, self.options.settings.toolchains, whole_repository)
        return self._readable[key]


def _is_secret_variable(name: str, value: str) -> bool:
    return bool(SECRET_NAME.search(name) or re.search(r"://.*:.*@", value))


def _is_secret_setting(name: str, value: str) -> bool:
    """Judges a git setting from the environment. The setting's name can hold a URL with a password too."""
    return name.lower().endswith(".extraheader") or _is_secret_variable(name.rpartition(".")[2], f"{name} {value}")


def _outermost(paths: Sequence[str]) -> list[str]:
    """A mount inside another would hide that one's writes, or its overlay."""
    chosen: list[str] = []
    for path in sorted(f"{path}/" for path in paths):
        chosen += [] if chosen and path.startswith(chosen[-1]) else [path]
    return [path[:-1] for path in chosen]


def _repository_around(folder: str) -> str:
    found = discovery.find_repository(folder)
    return found.root if found else folder


def _with_scratch(limits: Limits, own_tmp: str) -> Limits:
    place = limits.workspace.place
    if inside(place, scratch.PLACE):
        return limits
    empty = [path for path in limits.empty if path != scratch.PLACE]
    mounted = [place, *limits.readable, *empty]
    # Otherwise `../x` would land in the scratch folder, and look like a success.
    locked = sorted(scratch.tops(mounted).difference(mounted))
    return limits._replace(writable={**limits.writable, scratch.PLACE: own_tmp}, empty=empty, locked=locked)
