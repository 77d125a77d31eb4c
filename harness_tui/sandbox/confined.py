"""Confines commands to a workspace on this machine: offline, without its secrets, and with little else in sight."""

import asyncio
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from harness_tui import process
from harness_tui.confinement import toolchains
from harness_tui.confinement.bubblewrap import Bubblewrap
from harness_tui.confinement.spec import ConfinementError, Spec, Support, View
from harness_tui.places import socket_folder
from harness_tui.policy.paths import inside
from harness_tui.process import Sink
from harness_tui.sandbox import disk
from harness_tui.sandbox.files import Listing
from harness_tui.sandbox.index import Index
from harness_tui.sandbox.options import Options

Borrow = Callable[[], AbstractContextManager[Mapping[str, str]]]


class Confined:
    def __init__(self, index: Index, place: str, options: Options, borrow: Borrow) -> None:
        self.read_only = View(index.root, place)
        self.enforcer = Bubblewrap()
        self.support = Support()
        self._index = index
        self._options = options
        self._borrow = borrow
        self._readable: dict[object, list[str]] = {}
        self._probing: asyncio.Task[None] | None = None

    def scratch(self, name: str) -> Path:
        """Outside the home folder, since an overlay cannot keep its upper folder inside the workspace."""
        folder = socket_folder() / f"{self._options.name}.scratch" / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def lasting_folders(self) -> dict[str, str]:
        """The session's own /tmp and cache, by where commands see them."""
        return {"/tmp": str(self.scratch("tmp")), f"{Path.home()}/.cache": str(self.scratch("cache"))}

    def clean_up(self) -> None:
        disk.remove_tree(socket_folder() / f"{self._options.name}.scratch")

    async def probe(self) -> Support:
        async def once() -> None:
            self.support = await self.enforcer.probe(self.scratch("probe"))
            disk.remove_tree(self.scratch("probe"))

        self._probing = self._probing or asyncio.create_task(once())
        await asyncio.shield(self._probing)
        return self.support

    async def listing(self) -> Listing:
        return await asyncio.to_thread(self._index.listing)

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
    ) -> int | None:
        """Without a view the workspace is read-only. With `lasting`, /tmp and the cache keep what is written there."""
        hidden = await self._hidden()
        environment = self._environment() | dict(env or {})
        with self._borrow() as borrowed:
            spec = Spec(
                (view or self.read_only)._replace(borrowed=borrowed),
                environment,
                readable=self._toolchains(environment, whole_repository=view is None),
                writable=self.lasting_folders() if lasting else {},
                empty=[path for path in ("/tmp", str(Path.home())) if path != "/"],
                hidden=hidden,
            )
            return await self.enforcer.run(spec, command, sink, timeout, fds, started)

    async def _hidden(self) -> list[str]:
        listing = await self.listing()
        if not listing.complete:
            raise ConfinementError("the workspace is too large to find its secret files")
        system = [path for path in toolchains.SYSTEM_SECRETS if not inside(path, self.read_only.place)]
        return system + sorted(set(listing.secrets + listing.specials) - set(listing.links))

    def _environment(self) -> dict[str, str]:
        passed = self._options.settings.pass_env
        harmless = {
            name: value
            for name, value in process.environment(passed).items()
            if name in passed or not (process.SECRET_NAME.search(name) or re.search(r"://.*:.*@", value))
        }
        return harmless | {
            "PWD": self.read_only.place,
            "TMPDIR": "/tmp",
            "XDG_CACHE_HOME": f"{Path.home()}/.cache",
            "GIT_OPTIONAL_LOCKS": "0",
        }

    def _toolchains(self, env: Mapping[str, str], whole_repository: bool) -> list[str]:
        """Worked out again only when the home folder or the project's environment has changed."""
        place = self.read_only.place
        looks = map(disk.look, (str(Path.home()), os.path.join(place, ".venv"), os.path.join(place, ".git/HEAD")))
        key = whole_repository, *(found and found.stamp for found in looks)
        if key not in self._readable:
            self._readable[key] = toolchains.readable(place, env, self._options.settings.toolchains, whole_repository)
        return self._readable[key]
