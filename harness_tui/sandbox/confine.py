"""Runs a command under bubblewrap: offline, without secrets, and able to write only where it is told."""

import asyncio
import contextlib
import os
import re
import shutil
import stat
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness_tui.places import socket_folder
from harness_tui.policy.paths import inside
from harness_tui.sandbox import disk, process, seccomp
from harness_tui.sandbox.base import Options, SandboxError, Sink

if TYPE_CHECKING:
    from harness_tui.sandbox.local import LocalSandbox

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix", "/snap", "/home/linuxbrew")
SYSTEM_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private", "/etc/kubernetes")
TOOLCHAINS = [
    ".pyenv",
    ".rbenv",
    ".nvm",
    ".asdf",
    ".volta",
    ".bun",
    ".deno",
    ".rustup",
    ".sdkman",
    ".cargo/bin",
    ".cargo/registry",
    ".cargo/git",
    "go",
    ".local/bin",
    ".local/lib",
    ".local/pipx",
    ".local/share/pipx",
    ".local/share/uv/python",
    ".local/share/uv/tools",
    ".local/share/mise",
    ".local/share/pnpm",
    ".local/share/virtualenvs",
    ".virtualenvs",
    ".m2/repository",
    ".nix-profile",
    "miniconda3",
    "miniforge3",
    "anaconda3",
    ".conda/envs",
    ".gitconfig",
    ".config/git/config",
    ".config/git/ignore",
]
MAX_HIDDEN = 2000
MAX_PROCESSES = 512
MAX_DISK = 1 << 30
_ISOLATE = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev"]


class ConfinementError(SandboxError):
    """The command did not start."""


class Confinement:
    def __init__(self, sandbox: "LocalSandbox", options: Options) -> None:
        self.sandbox = sandbox
        self.options = options
        self.bwrap = ""
        self.works = False
        self.overlay = False
        self.obstacle = ""
        self.remedy = ""
        self._known_visible: dict[object, list[str]] = {}
        self._probing: asyncio.Task[None] | None = None

    def scratch(self, name: str) -> Path:
        """Outside the home folder, since an overlay cannot keep its upper folder inside the workspace."""
        folder = socket_folder() / f"{self.options.name}.scratch" / name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def clean_up(self) -> None:
        disk.remove_tree(socket_folder() / f"{self.options.name}.scratch")

    async def probe(self) -> bool:
        """Tries bubblewrap once, since its version says little about what the kernel allows."""
        self._probing = self._probing or asyncio.create_task(self._probe())
        await asyncio.shield(self._probing)
        return self.works

    async def _probe(self) -> None:
        self.bwrap = shutil.which("bwrap") or ""
        if sys.platform != "linux" or not seccomp.program():
            self.obstacle, self.remedy = "confinement needs Linux on x86-64 or Arm64", ""
            return
        if not self.bwrap:
            self.obstacle, self.remedy = "bubblewrap is not installed", "sudo apt install bubblewrap"
            return
        lower, upper, work = (str(self.scratch(f"probe/{name}")) for name in ("lower", "upper", "work"))
        start = [self.bwrap, "--ro-bind", "/", "/", *_ISOLATE]
        overlay = ["--overlay-src", lower, "--overlay", upper, work, lower]
        self.overlay, said = await process.output_of([*start, *overlay, "mkdir", f"{lower}/made"], 10)
        self.works, said = (True, "") if self.overlay else await process.output_of([*start, "true"], 10)
        disk.remove_tree(self.scratch("probe"))
        if not self.works:
            self.obstacle = f"bubblewrap cannot start here ({said})"
            apparmor = Path("/proc/sys/kernel/apparmor_restrict_unprivileged_userns").exists()
            setting = "kernel.apparmor_restrict_unprivileged_userns=0" if apparmor else "user.max_user_namespaces=15000"
            self.remedy = f"sudo sysctl -w {setting}"

    def _visible(self, env: Mapping[str, str], whole_repository: bool) -> list[str]:
        home, workspace = os.path.realpath(Path.home()), self.sandbox.command_directory
        paths = [os.path.join(home, name) for name in TOOLCHAINS]
        paths += [os.path.expanduser(path) for path in self.options.toolchains]
        paths += [env.get(name, "") for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT")]
        for folder in [*env.get("PATH", "").split(":"), os.path.join(workspace, ".venv/bin")]:
            paths += _installations(folder)
        paths += _repository(workspace, whole_repository)
        chosen: list[str] = []
        for path in sorted({os.path.normpath(path) for path in paths if os.path.isabs(path) and os.path.exists(path)}):
            covered = any(inside(root, path) for root in (*SYSTEM, workspace, *chosen))
            if not covered and not inside(os.path.realpath(path), home) and path != "/tmp":
                chosen.append(path)
        return chosen

    async def run(
        self,
        command: str,
        sink: Sink,
        timeout: float | None,
        *,
        mount: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
        lasting: bool = False,
        fds: Sequence[int] = (),
        started: Callable[[int], None] | None = None,
    ) -> int | None:
        """`mount` puts a writable view at the workspace's path; without one the workspace is read-only.

        With `lasting`, /tmp and the cache folder are the session's own, and keep what is written there.
        """
        sandbox, home = self.sandbox, str(Path.home())
        place = sandbox.command_directory
        full = {
            name: value
            for name, value in process.environment(self.options.pass_env).items()
            if name in self.options.pass_env or not (process.SECRET_NAME.search(name) or re.search(r"://.*:.*@", value))
        }
        full |= {
            "PWD": place,
            "TMPDIR": "/tmp",
            "XDG_CACHE_HOME": f"{home}/.cache",
            "GIT_OPTIONAL_LOCKS": "0",
            **(env or {}),
        }
        argv = [self.bwrap, *_ISOLATE]
        for path in filter(os.path.exists, SYSTEM):
            argv += ["--symlink", os.readlink(path), path] if os.path.islink(path) else ["--ro-bind", path, path]
        argv += _hide(filter(os.path.exists, SYSTEM_SECRETS), "", "")
        small = ["--size", str(MAX_DISK // 4), "--tmpfs"]
        argv += [*small, "/dev/shm", "--remount-ro", "/dev"]
        argv += ["--bind", str(self.scratch("tmp")), "/tmp"] if lasting else [*small, "/tmp"]
        argv += [*small, home] if home != "/" else []
        argv += ["--bind", str(self.scratch("cache")), f"{home}/.cache"] if lasting else []
        # Worked out again only when the home folder or the project's environment has changed.
        key = (
            bool(mount),
            *(found and found.stamp for found in map(disk.look, (home, f"{place}/.venv", f"{place}/.git/HEAD"))),
        )
        if key not in self._known_visible:
            self._known_visible[key] = self._visible(full, whole_repository=not mount)
        for path in self._known_visible[key]:
            argv += ["--ro-bind-try", path, path]
        listing = await sandbox.listing()
        hidden = sorted(set(listing.secrets + listing.specials) - set(listing.links))
        if len(hidden) > MAX_HIDDEN or not listing.complete:
            raise ConfinementError("the workspace is too large to hide its secret files")
        rules = process.memory_file(seccomp.program() or b"")
        witness, first = process.memory_file(b""), bytearray()

        def watch_start(chunk: bytes) -> None:
            first.extend(chunk[: 400 - len(first)])
            sink(chunk)

        try:
            with sandbox.borrowed() as borrowed:
                argv += mount or ["--ro-bind", sandbox.working_directory, place]
                for name, source in borrowed.items():
                    argv += ["--ro-bind", source, os.path.join(place, name)]
                argv += _hide(hidden, sandbox.working_directory, place)
                argv += ["--remount-ro", "/", "--seccomp", str(rules), "--chdir", place, "--"]
                # bash counts file sizes in KB. The kernel exempts root from the process limit, so layers count too.
                limits = f"ulimit -u {2 * MAX_PROCESSES} -f {MAX_DISK >> 10} -c 0 2>/dev/null; "
                code = await process.run_bash(
                    command,
                    watch_start,
                    timeout,
                    cwd=sandbox.working_directory,
                    env=full,
                    prefix=argv,
                    prelude=f"echo >&{witness}; exec {witness}>&-; {limits}",
                    fds=[rules, witness, *fds],
                    started=started,
                )
            began = os.fstat(witness).st_size > 0
        finally:
            os.close(rules)
            os.close(witness)
        if code is not None and not began:
            raise ConfinementError(first.decode(errors="replace").strip())
        return code


def _hide(paths: Iterable[str], root: str, place: str) -> list[str]:
    """A device on a mount without devices cannot be opened, so reading one of these fails outright."""
    argv = []
    for path in paths:
        with contextlib.suppress(OSError):
            is_folder = stat.S_ISDIR(os.lstat(os.path.join(root, path)).st_mode)
            target = os.path.join(place, path)
            argv += ["--tmpfs", target, "--remount-ro", target] if is_folder else ["--ro-bind", "/dev/null", target]
    return argv


def _installations(folder: str) -> list[str]:
    """What the programs in a folder on PATH need: their environment, and the Python that it was made from."""
    parent = os.path.dirname(folder)
    marks = ("pyvenv.cfg", "conda-meta", "shims", "include")
    python = os.path.dirname(os.path.dirname(os.path.realpath(os.path.join(folder, "python"))))
    # A hidden folder such as ~/.local holds much more than an installation.
    wholes = (place for place in (parent, python) if os.path.basename(place) != ".local")
    return [folder, *(place for place in wholes if any(os.path.exists(os.path.join(place, mark)) for mark in marks))]


def _repository(workspace: str, whole: bool) -> list[str]:
    """What git needs from outside a workspace that is a sub-folder of a repository, or a linked work tree."""
    for folder in (Path(workspace), *Path(workspace).parents):
        if os.path.isdir(git := folder / ".git"):
            return [str(git), *[str(folder)] * whole]
        if os.path.isfile(git):
            pointer = folder / git.read_text(errors="replace").removeprefix("gitdir:").strip()
            store = os.path.realpath(pointer).partition("/worktrees/")[0]
            return [str(git), *[store] * os.path.isdir(f"{store}/objects"), *[str(folder)] * whole]
    return []
