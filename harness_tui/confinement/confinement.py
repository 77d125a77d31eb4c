"""Works out the limits of a command in a workspace on this machine, and runs the command within them."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from harness_tui import process
from harness_tui.confinement import detect, scratch, toolchains
from harness_tui.confinement.caches import GENERAL, Caches
from harness_tui.confinement.copy.pool import CopyPool
from harness_tui.confinement.copy.relocation import Relocation
from harness_tui.confinement.enforcer import ConfinedCommand, Enforcer
from harness_tui.confinement.hidden import git_masks
from harness_tui.confinement.hidden.denied_files import DeniedFiles
from harness_tui.confinement.hidden.git_masks import GitMasks
from harness_tui.confinement.hidden.masks import Mask, MaskChooser, MaskFiles, package_settings, too_many
from harness_tui.confinement.limits import MAX_HIDDEN, SHARED_MEMORY, ConfinementError, Limits, Support, WorkspaceView
from harness_tui.confinement.linux.bubblewrap import Bubblewrap
from harness_tui.confinement.mounts import TaskMounts
from harness_tui.confinement.options import SandboxOptions
from harness_tui.confinement.scratch import Scratch
from harness_tui.files import Listing
from harness_tui.fs import disk
from harness_tui.fs.index import Index, SensitivePaths
from harness_tui.git import discovery
from harness_tui.git.environment import with_settings
from harness_tui.paths import socket_folder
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
        self.caches = Caches(place, options.settings.cache_mb << 20)
        self.options = options
        self.file_rules: Callable[[], Awaitable[FileRules]] = _no_rules
        self._enforcer: Enforcer | None = None
        self._masks = MaskChooser(index.root, self.in_repository)
        self._denied = DeniedFiles(index.root, self.in_repository)
        self._denied_in_original = DeniedFiles(place, place)
        self._git_masks = GitMasks(self.in_repository)
        self._repository_index: Index | None = None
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
        mounted = [self.read_only.place, str(Path.home())] if self.support.namespaces else [scratch.PLACE]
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
    ) -> int | None:
        """Runs offline, and read-only if there is no view. `lasting` gives the session's /tmp and caches."""
        hidden = await self.hidden()
        # A search must not fail on a mask. But a preview must, since what it made from a mask could be applied.
        masks = {path: mask.closed() if view else mask.emptied() for path, mask in hidden.masks.items()}
        hidden = hidden._replace(masks=masks, whole_repository=hidden.whole_repository or view is None)
        with self.caches.in_use(even_if_empty=False) if lasting else contextlib.nullcontext(None) as caches:
            writes_git = bool(view and os.path.isdir(f"{view.source}/.git"))
            view = view or self.read_only
            async with self.limits(view, hidden, env or {}, caches, writes_git) as (limits, mask_files):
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
        caches: Mapping[str, str] | None,
        writes_git: bool,
    ) -> AsyncIterator[tuple[Limits, MaskFiles]]:
        """With `caches`, the command gets those and the session's /tmp. Without, writes to either are dropped."""
        environment = self.environment() | dict(env)
        readable = self._toolchains(environment, hidden.whole_repository)
        limits = Limits(view, environment, readable, writable={}, empty=[], hidden=dict.fromkeys(hidden.specials, ""))
        if self.mounts:
            limits = limits._replace(joins=self.mounts.namespaces, readable=[*readable, self.mounts.history])
        with contextlib.ExitStack() as stack:
            if self.borrows_repository or not writes_git:
                limits = stack.enter_context(self._with_own_lfs_store(limits))
            limits = stack.enter_context(self._with_git_masks(limits, hidden))
            if not self.support.namespaces:
                limits = stack.enter_context(self._at_own_paths(limits, hidden.masks, caches))
                shown = {} if view.writable else {path: mask for path, mask in hidden.masks.items() if mask.mode}
                mask_files = stack.enter_context(self._masks.made(shown, self.folder("masks")))
                files = {os.path.join(view.source, path): file for path, file in mask_files.files.items()}
                yield limits._replace(hidden={**limits.hidden, **files}), mask_files
                return
            borrowed = stack.enter_context(self.borrow())
            mask_files = stack.enter_context(self._masks.made(hidden.masks, self.folder("masks")))
            limits = limits._replace(
                workspace=view._replace(borrowed={**view.borrowed, **borrowed}),
                empty=[path for path in (scratch.PLACE, str(Path.home())) if path != "/"],
                hidden={**limits.hidden, **mask_files.files},
            )
            yield limits if caches is None else _with_lasting(limits, self.scratch.folder, caches), mask_files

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
        self, limits: Limits, masks: Mapping[str, Mask], caches: Mapping[str, str] | None
    ) -> Iterator[Limits]:
        """Without namespaces nothing can be mounted, so variables point at the temporary folder and the caches."""
        source = self.read_only.source
        masks = dict(package_settings(source, lambda _: False)) | dict(masks)
        plain = [path for path, mask in masks.items() if mask.kind == "whole"]
        hidden = [os.path.join(source, path) for path in (*limits.hidden, *masks) if path not in plain]
        with scratch.temporary_folder(self.dropped) as own:
            for name in ("tmp", "cache", "shm"):
                os.mkdir(f"{own}/{name}")
            temporary, cache = f"{own}/tmp", f"{own}/cache"
            if caches is not None:
                temporary, cache = self.scratch.folder, os.path.realpath(caches[str(Path.home() / GENERAL)])
            leading = {"TMPDIR": temporary, "XDG_CACHE_HOME": cache, "npm_config_cache": f"{cache}/npm"}
            yield limits._replace(
                environment={**limits.environment, **leading},
                readable=[*limits.readable, *plain],
                writable={**limits.writable, temporary: temporary, cache: cache, SHARED_MEMORY: f"{own}/shm"},
                hidden=dict.fromkeys(hidden, ""),
            )

    async def hidden(self) -> HiddenPaths:
        return await asyncio.to_thread(self._hidden, (await self.file_rules()).hiding)

    def cannot_hide(self, hidden: HiddenPaths) -> list[str]:
        """The paths that a writing command could still read, since a Landlock right covers a whole folder."""
        return [] if self.support.namespaces else [path for path in hidden.masks if not os.path.isabs(path)]

    def _hidden(self, rules: FileRules) -> HiddenPaths:
        place, found = self.in_repository, self.index.sensitive_paths()
        if not found.complete:
            raise ConfinementError("the workspace is too large to find its secret files")
        secrets, specials = list(found.secrets), list(found.specials)
        if rest := self._rest_of_repository():
            root, around = rest
            for paths, more in ((secrets, around.secrets), (specials, around.specials)):
                paths += [full for path in more if not inside(place, full := f"{root}/{path}")]
        for path in self.mounts.secrets() if self.mounts else ():
            secrets += [inside(place, path) or path] if rest or inside(place, path) else []
        masks = self._masks.choose(secrets, self._denied_files(rules)) | self._denied_in_shared_folders(rules)
        if len(masks) > MAX_HIDDEN:
            raise too_many()
        system = [path for path in toolchains.SYSTEM_SECRETS if not inside(path, place)]
        masks = {self.shown(path): mask for path, mask in masks.items()}
        return HiddenPaths(masks, [*system, *map(self.shown, specials)], bool(rest), found, rules)

    def _denied_files(self, rules: FileRules) -> list[str]:
        if not rules:
            return []
        place, around = self.in_repository, discovery.find_repository(self.in_repository)
        top = around.root if around and not inside(around.root, str(Path.home())) else place
        return self._denied.find(rules, top, self._toolchains(self.environment(), False))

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

    def _rest_of_repository(self) -> tuple[str, SensitivePaths] | None:
        found = discovery.find_repository(self.in_repository)
        if not found or found.root in (self.in_repository, scratch.PLACE) or inside(found.root, str(Path.home())):
            return None
        if not self._repository_index or self._repository_index.root != found.root:
            self._repository_index = Index(found.root)
        sensitive_paths = self._repository_index.sensitive_paths()
        return (found.root, sensitive_paths) if sensitive_paths.complete else None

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
            "XDG_CACHE_HOME": f"{Path.home()}/.cache",
            "GIT_OPTIONAL_LOCKS": "0",
            "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",  # The workspace is a mount, and its repository may lie above it.
            # A look for a newer version would need an approval, or leave a preview incomplete.
            "npm_config_update_notifier": "false",
            "NO_UPDATE_NOTIFIER": "1",
            "PIP_DISABLE_PIP_VERSION_CHECK": "1",
        }

    def is_toolchain(self, path: str) -> bool:
        return toolchains.holds(self._toolchains(self.environment(), False), self.read_only.place, path)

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


def _with_lasting(limits: Limits, own_tmp: str, caches: Mapping[str, str]) -> Limits:
    place = limits.workspace.place

    def has_place(cache: str) -> bool:
        """Nothing can be made inside a read-only folder, not even a place to mount on."""
        is_within = any(inside(folder, cache) for folder in limits.readable)
        return not is_within or (os.path.isdir(cache) and os.path.realpath(cache) == cache)

    wanted = {scratch.PLACE: own_tmp} | {cache: source for cache, source in caches.items() if has_place(cache)}
    writable = {path: source for path, source in wanted.items() if not inside(place, path)}
    replaced = {str(Path.home() / name) for name in toolchains.PACKAGES}
    readable = [path for path in limits.readable if path not in replaced or not any(inside(c, path) for c in caches)]
    empty = [path for path in limits.empty if path not in writable]
    mounted = [place, *readable, *empty]
    # Otherwise `../x` would land in the scratch folder, and look like a success.
    locked = sorted(scratch.tops(mounted).difference(mounted)) if scratch.PLACE in writable else []
    return limits._replace(readable=readable, writable={**limits.writable, **writable}, empty=empty, locked=locked)
