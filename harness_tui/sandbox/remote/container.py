"""The `container:` sandbox, on the person's own podman or Docker."""

import re
import shutil

from harness_tui.errors import SandboxError
from harness_tui.process import output_of, require
from harness_tui.sandbox.base import Abilities
from harness_tui.sandbox.remote.uploaded import UploadedSandbox

MAX_PROCESSES = 1024
# Before systemd 252, a user's control group has no say over processors.
_NO_CPU_LIMIT = re.compile(r"cpu\.(max|cfs)|controller .cpu. is not available|NanoCPUs|range of CPUs", re.IGNORECASE)


class ContainerSandbox(UploadedSandbox):
    type = "container"
    abilities = Abilities(cannot_confine="commands run in a container, on a copy")

    async def probe(self) -> Abilities:
        """Asks the engine, since a resumed session's container may have been made with other settings."""
        argv = [self._engine, "inspect", "--format", "{{.HostConfig.NetworkMode}}", self.saved.name]
        self.abilities = self.abilities._replace(sealed=await output_of(argv) == (True, "none"))
        return self.abilities

    async def find_place(self) -> str:
        installed = list(filter(shutil.which, ("podman", "docker")))
        if not installed:
            raise SandboxError("A container sandbox needs podman or docker, and neither is on PATH. Install one.")
        if len(installed) == 1:
            return installed[0]
        complaints = []
        for engine in installed:
            runs, said = await output_of([engine, "info"], 20)
            if runs:
                return engine
            complaints.append(f"{engine}: {said[-200:]}")
        raise SandboxError(f"Neither podman nor docker is running ({'; '.join(complaints)}). Start one.")

    @property
    def _engine(self) -> str:
        return require(self.saved.place, "this session's container")

    async def create(self, seconds: int) -> None:
        limits = self.options.settings.container
        argv = [self._engine, "run", "--detach", "--rm", "--name", self.saved.name, "--label", "harness-tui"]
        argv += ["--cap-drop", "ALL", "--security-opt", "no-new-privileges", "--pids-limit", str(MAX_PROCESSES)]
        argv += ["--memory", f"{limits.memory_mb}m"]
        argv += [] if limits.network else ["--network", "none"]
        # podman would pass on proxy variables, which may hold a password. Its time limit holds from outside.
        argv += ["--http-proxy=false", "--timeout", str(seconds + 1)] if self.saved.place == "podman" else []
        # The shell stays as the first process, to reap orphans.
        start = ["--entrypoint", "sh", "--", self.image, "-c", f"sleep {seconds} & wait"]
        worked, said = await output_of([*argv, "--cpus", str(limits.cpus), *start], 900)
        if not worked and _NO_CPU_LIMIT.search(said):
            await self.destroy()
            worked, said = await output_of([*argv, *start], 900)
            self.caveats = [
                *self.caveats,
                f"{self.saved.place} cannot limit processors here, so container.cpus is off.",
            ]
        if not worked:
            advice = "Check its control groups." if "cgroup" in said else "Check the image's name, and that it has sh."
            raise SandboxError(f"{self.saved.place} cannot start {self.image} ({said[-400:]}). {advice}")

    async def is_alive(self) -> bool:
        argv = [self._engine, "ps", "--filter", f"name={self.saved.name}", "--format", "{{.Names}}"]
        worked, said = await output_of(argv)
        if not worked:
            raise SandboxError(self.unreachable(said))
        return self.saved.name in said.split()

    async def destroy(self) -> None:
        await output_of([self._engine, "kill", self.saved.name])  # Else podman would wait ten seconds for it to stop.
        await output_of([self._engine, "rm", "--force", self.saved.name])

    def spawn(self, argv: list[str], terminal: bool = False) -> list[str]:
        # By default podman takes Ctrl+P Ctrl+Q in the stream as a wish to detach, even without a terminal.
        keys = ["--detach-keys="] if self.saved.place == "podman" else []
        return [self._engine, "exec", "-it" if terminal else "-i", *keys, self.saved.name, *argv]
