"""Confines commands to a workspace on this machine: without its secrets, and with little else in sight."""

import asyncio
import contextlib
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness_tui import process
from harness_tui.confinement import repository, toolchains
from harness_tui.confinement.bubblewrap import MAX_HIDDEN, Bubblewrap
from harness_tui.confinement.caches import Caches
from harness_tui.confinement.spec import ConfinementError, Spec, Support, View
from harness_tui.places import socket_folder
from harness_tui.policy.credentials import SECRET_NAME
from harness_tui.policy.paths import inside
from harness_tui.process import Sink
from harness_tui.sandbox import disk, scratch
from harness_tui.sandbox.files import Listing
from harness_tui.sandbox.index import Hazards, Index
from harness_tui.sandbox.masks import CLOSED, Mask, Masks, StandIns
from harness_tui.sandbox.options import Options
from harness_tui.sandbox.scratch import Scratch

Borrow = Callable[[], contextlib.AbstractContextManager[Mapping[str, str]]]


class Hidden(NamedTuple):
    """Paths start from the workspace, or are absolute."""

    masks: dict[str, Mask]
    specials: list[str]  # Sockets, FIFOs, and the system's own secrets.
    whole_repository: bool  # The rest of the repository has been looked through as well.
    found: Hazards  # Those of the workspace.


class Confined:
    def __init__(self, index: Index, place: str, options: Options, borrow: Borrow) -> None:
        self.read_only = View(index.root, place)
        self.enforcer = Bubblewrap()
        self.support = Support()
        self.index = index
        self.caches = Caches(place, options.settings.cache_mb << 20)
        self._options = options
        self._borrow = borrow
        self._masks = Masks(index.root, place)
        self._repository_index: Index | None = None
        self._readable: dict[object, list[str]] = {}
        self._probing: asyncio.Task[None] | None = None

    def folder(self, name: str) -> Path:
        """Outside the home folder, since an overlay cannot keep its upper folder inside the workspace."""
        folder = socket_folder() / f"{self._options.name}.scratch" / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def scratch(self) -> Scratch:
        return Scratch(self.folder("tmp"), [self.read_only.place, str(Path.home())])

    def clean_up(self) -> None:
        self._masks.close()
        disk.remove_tree(socket_folder() / f"{self._options.name}.scratch")

    async def probe(self) -> Support:
        async def once() -> None:
            self.support = await self.enforcer.probe(self.folder("probe"))
            disk.remove_tree(self.folder("probe"))

        self._probing = self._probing or asyncio.create_task(once())
        await asyncio.shield(self._probing)
        return self.support

    async def listing(self) -> Listing:
        return await asyncio.to_thread(self.index.listing)

    async def run(
        self,
        command: str,
        sink: Sink,
        timeout: float | None,
        *,
        view: View | None = None,
        env: Mapping[str, str] | None = None,
        lasting: bool = False,
        fds: Sequence[int] = (),
        started: Callable[[int], None] | None = None,
        read_masks: Callable[[dict[str, Mask]], None] | None = None,
    ) -> int | None:
        """Offline. Without a view the workspace is read-only. With `lasting`, it has the session's /tmp and caches."""
        hidden = await self.hidden()
        # Nothing here tells the model what it could not see, so the command's own error must.
        closed = {path: mask if mask.kind == "staged" else CLOSED for path, mask in hidden.masks.items()}
        hidden = hidden._replace(masks=closed, whole_repository=hidden.whole_repository or view is None)
        with self.caches.in_use(even_if_empty=False) if lasting else contextlib.nullcontext(None) as caches:
            async with self.walls(view or self.read_only, hidden, env or {}, caches) as (spec, stand_ins):
                code = await self.enforcer.run(spec, command, sink, timeout, fds, started)
                if read_masks:
                    read_masks(stand_ins.read())
                return code

    @contextlib.asynccontextmanager
    async def walls(
        self, view: View, hidden: Hidden, env: Mapping[str, str], caches: Mapping[str, str] | None
    ) -> AsyncIterator[tuple[Spec, StandIns]]:
        """With `caches`, it has those and the session's /tmp. Otherwise what it writes outside the view is dropped."""
        environment = self.environment() | dict(env)
        with self._borrow() as borrowed, self._masks.made(hidden.masks, self.folder("masks")) as stand_ins:
            spec = Spec(
                view._replace(borrowed=borrowed),
                environment,
                readable=self._toolchains(environment, hidden.whole_repository),
                writable={},
                empty=[path for path in (scratch.PLACE, str(Path.home())) if path != "/"],
                hidden=dict.fromkeys(hidden.specials, "") | stand_ins.files,
            )
            yield spec if caches is None else _with_lasting(spec, self.scratch.folder, caches), stand_ins

    async def hidden(self) -> Hidden:
        return await asyncio.to_thread(self._hidden)

    def _hidden(self) -> Hidden:
        place, found = self.read_only.place, self.index.hazards()
        if not found.complete:
            raise ConfinementError("the workspace is too large to find its secret files")
        secrets, specials = list(found.secrets), list(found.specials)
        if rest := self._rest_of_repository():
            root, around = rest
            for paths, more in ((secrets, around.secrets), (specials, around.specials)):
                paths += [full for path in more if not inside(place, full := f"{root}/{path}")]
        if len(masks := self._masks.choose(secrets)) > MAX_HIDDEN:
            raise ConfinementError(f"the workspace has over {MAX_HIDDEN:,} secret files, too many to hide")
        system = [path for path in toolchains.SYSTEM_SECRETS if not inside(path, place)]
        return Hidden(masks, system + specials, bool(rest), found)

    def _rest_of_repository(self) -> tuple[str, Hazards] | None:
        found = repository.around(self.read_only.place)
        if not found or found.root in (self.read_only.place, scratch.PLACE) or inside(found.root, str(Path.home())):
            return None
        if not self._repository_index or self._repository_index.root != found.root:
            self._repository_index = Index(found.root)
        hazards = self._repository_index.hazards()
        return (found.root, hazards) if hazards.complete else None

    def environment(self) -> dict[str, str]:
        passed = self._options.settings.pass_env
        harmless = {
            name: value
            for name, value in process.environment(passed).items()
            if name in passed or name.startswith("GIT_CONFIG_KEY_") or not _is_secret_variable(name, value)
        }
        return harmless | {
            "PWD": self.read_only.place,
            "TMPDIR": scratch.PLACE,
            "XDG_CACHE_HOME": f"{Path.home()}/.cache",
            "GIT_OPTIONAL_LOCKS": "0",
        }

    def is_toolchain(self, path: str) -> bool:
        return toolchains.holds(self._toolchains(self.environment(), False), self.read_only.place, path)

    def _toolchains(self, env: Mapping[str, str], whole_repository: bool) -> list[str]:
        """Worked out again only when the project's environment, or a folder above it, has changed."""
        place = self.read_only.place
        own = (Path(place, name) for name in (".venv", "venv", ".git/HEAD", ".git/config", ".git/hooks"))
        folders = (Path.home(), *own, *Path(place).parents[:-2])
        key = whole_repository, *(found and found.stamp for found in map(disk.look, map(str, folders)))
        if key not in self._readable:
            self._readable[key] = toolchains.readable(place, env, self._options.settings.toolchains, whole_repository)
        return self._readable[key]


def _is_secret_variable(name: str, value: str) -> bool:
    return bool(SECRET_NAME.search(name) or re.search(r"://.*:.*@", value))


def _with_lasting(spec: Spec, own_tmp: str, caches: Mapping[str, str]) -> Spec:
    place = spec.workspace.place

    def has_place(cache: str) -> bool:
        """Nothing can be made inside a read-only folder, not even a place to mount on."""
        is_within = any(inside(folder, cache) for folder in spec.readable)
        return not is_within or (os.path.isdir(cache) and os.path.realpath(cache) == cache)

    wanted = {scratch.PLACE: own_tmp} | {cache: source for cache, source in caches.items() if has_place(cache)}
    writable = {path: source for path, source in wanted.items() if not inside(place, path)}
    replaced = {str(Path.home() / name) for name in toolchains.PACKAGES}
    readable = [path for path in spec.readable if path not in replaced or not any(inside(c, path) for c in caches)]
    empty = [path for path in spec.empty if path not in writable]
    mounted = [place, *readable, *empty]
    # Otherwise `../x` would land in the scratch folder, and look like a success.
    locked = sorted(scratch.tops(mounted).difference(mounted)) if scratch.PLACE in writable else []
    for path in (*mounted, *locked, *spec.hidden):
        _clear_the_way(path, writable, [*mounted, *locked])
    return spec._replace(readable=readable, writable=writable, empty=empty, locked=locked)


def _clear_the_way(path: str, writable: Mapping[str, str], mounted: Sequence[str]) -> None:
    """Bubblewrap may follow a link that an earlier command has left where something is to be mounted."""
    above = os.path.dirname(path)
    while above.strip("/") and above not in writable and above not in mounted:
        above = os.path.dirname(above)
    if real := writable.get(above):
        for name in os.path.relpath(path, above).split("/"):
            if os.path.islink(real := f"{real}/{name}"):
                os.unlink(real)
