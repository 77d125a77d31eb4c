"""Works out what a confined command needs to read outside the workspace."""

import contextlib
import glob
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness_tui.fs.disk import small_file
from harness_tui.git import discovery
from harness_tui.git.command import GitError, LocalGit
from harness_tui.paths import holds_private
from harness_tui.policy import package_managers
from harness_tui.policy.paths import inside, is_cache, is_secret

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix", "/snap", "/home/linuxbrew")
SYSTEM_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private", "/etc/kubernetes")
GIT_SETTINGS = (".gitconfig", ".config/git/config", ".config/git/ignore", ".config/git/attributes")
_HOOKS_PYTHON = re.compile(r"^INSTALL_PYTHON='?(/.*/bin)/python", re.MULTILINE)
_OFTEN_LINKED = (*map(str.lower, package_managers.MANAGERS), "mvn", "java", "node")  # From a folder on PATH.
_ABOVE = ("node_modules", "package.json")  # Node looks for these in every folder above.
TOOLCHAINS = (  # In the home folder.
    *(".pyenv", ".rbenv", ".nvm", ".asdf", ".volta", ".bun", ".deno", ".rustup", ".sdkman", ".nix-profile"),
    *("go/bin", "go/src"),
    *(".local/bin", ".local/lib", ".local/pipx", ".virtualenvs"),
    *(f".local/share/{name}" for name in ("pipx", "uv/python", "uv/tools", "mise", "virtualenvs", "hatch/env")),
    *(".local/share/pdm/venvs", "miniconda3", "miniforge3", "mambaforge", "anaconda3", ".jdks"),
    *GIT_SETTINGS,
    *(".config/husky", ".huskyrc"),
)
_DISPENSABLE = re.compile(
    r"^/(dev|proc)/"
    rf"|{package_managers.any_of('dispensable')}"
    # Git renews an object's time, or else stores the object again.
    r"|/objects/pack/pack-\w+\.pack$|/sandbox/history/\d+/objects/\w\w/\w+$"
)


def is_dispensable(path: str) -> bool:
    """Whether a command works the same when a write to `path` fails."""
    return is_cache(path) or bool(_DISPENSABLE.search(path))


def readable(workspace: str, env: Mapping[str, str], more: Sequence[str], whole_repository: bool) -> list[str]:
    home = os.path.realpath(Path.home())
    paths = [os.path.join(home, name) for name in TOOLCHAINS]
    paths += map(os.path.expanduser, more)
    paths += [env.get(name, "") for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT", "RUSTUP_HOME")]
    paths += [str(folder / name) for folder in Path(workspace).parents for name in _ABOVE]
    paths += _named_by_git(home, env)
    for folder in [*env.get("PATH", "").split(":"), f"{workspace}/.venv/bin", f"{workspace}/venv/bin"]:
        paths += _installations(folder)
    for link in filter(None, (shutil.which(name, path=env.get("PATH")) for name in _OFTEN_LINKED)):
        folder = os.path.dirname(program := os.path.realpath(link))
        needed = _installations(folder) if folder.endswith("/bin") else []
        paths += [] if inside(workspace, os.path.abspath(link)) else [program, *needed]
    if found := discovery.find_repository(workspace):
        paths += [f"{found.root}/.git", found.common, found.root if whole_repository else "", *_hooks(found)]
    chosen = list(filter(os.path.exists, SYSTEM))
    for path in sorted({os.path.normpath(path) for path in paths if os.path.isabs(path) and os.path.exists(path)}):
        covered = any(inside(folder, path) for folder in (workspace, *chosen))
        if not covered and not inside(os.path.realpath(path), home) and path != "/tmp":
            chosen.append(path)
    return chosen


def _installations(folder: str) -> list[str]:
    """What the programs in a folder on PATH need: libraries, an environment, and that environment's Python."""
    parent = os.path.dirname(folder)
    marks = ("pyvenv.cfg", "conda-meta", "shims", "include", "go.env", "bin/m2.conf")
    wholes = [parent] if any(os.path.exists(os.path.join(parent, mark)) for mark in marks) else []
    wholes += _python_behind(folder)
    # A hidden folder such as ~/.local holds much more than an installation.
    marked = (place for place in wholes if os.path.basename(place) != ".local")
    beside = [f"{parent}/lib", f"{parent}/libexec"] if os.path.basename(folder) == "bin" else []
    packages = [parent] if folder.endswith("/node_modules/.bin") else []
    return [folder, *beside, *packages, *marked]


def _python_behind(folder: str) -> list[str]:
    """Where the folder's `python` is installed. A command can make that link, so it must really lead to a Python."""
    top = os.path.dirname(os.path.dirname(os.path.realpath(os.path.join(folder, "python"))))
    return [top] if glob.glob(f"{glob.escape(top)}/lib/p*/os.py") else []


def pythons_of_environments(folder: str) -> set[str]:
    """The installations from which the virtual environments in a folder were made, but for the system's."""
    marks = glob.glob(f"{glob.escape(folder)}/*/pyvenv.cfg")
    found = {top for mark in marks for top in _python_behind(f"{os.path.dirname(mark)}/bin")}
    apart = {top for top in found if not holds_private(top) and os.path.basename(top) != ".local"}
    return {top for top in apart if not any(inside(system, top) for system in SYSTEM)}


def _named_by_git(home: str, env: Mapping[str, str]) -> list[str]:
    """Git's settings, and the files that they name. Without them, git would use the wrong author or filters."""
    moved = (f"{env.get('XDG_CONFIG_HOME')}/git/{name}" for name in ("config", "ignore", "attributes"))
    found = list(filter(os.path.isfile, (env.get("GIT_CONFIG_GLOBAL", ""), env.get("GIT_CONFIG_SYSTEM", ""), *moved)))
    for settings in [Path(home, name) for name in (*GIT_SETTINGS[:2], *found)]:
        with contextlib.suppress(OSError):
            text = settings.read_text(errors="replace")
            named = re.findall(r'^\s*(?:path|excludesfile|attributesfile)\s*=\s*"?([^"\n]*[^"\s])', text, re.I | re.M)
            found += filter(os.path.isfile, (str(settings.parent / os.path.expanduser(name)) for name in named))
    return found


def _hooks(found: discovery.GitFolders) -> list[str]:
    """The paths of git's hooks. Git silently skips a hook that it cannot see, even one that checks for secrets."""
    own = f"{found.common}/hooks" if found.common else ""
    named = [own]
    with contextlib.suppress(GitError):
        listed = LocalGit(found.root).run("config", "--type=path", "-z", "--get-all", "core.hooksPath")
        named += (os.path.normpath(os.path.join(found.root, name)) for name in listed.split("\0") if name)

    def is_fixed(folder: str) -> bool:
        """A command can make links in the work tree, so no link there may decide what becomes readable."""
        return os.path.isdir(folder) and (folder == own or not inside(found.root, folder))

    named = list(filter(is_fixed, named))
    folders = list(filter(is_fixed, map(_one_step, named)))
    hooks = [
        path for folder in folders for path in glob.glob(f"{glob.escape(folder)}/*") if not path.endswith("sample")
    ]
    # A hook of pre-commit names the environment from which that was installed.
    pythons = {name for hook in hooks for name in _HOOKS_PYTHON.findall(os.fsdecode(small_file(hook) or b""))}
    needed = [*map(_one_step, hooks), *(path for name in pythons for path in _installations(name))]
    return [*named, *folders, *(path for path in needed if not inside(found.root, path))]


def _one_step(path: str) -> str:
    """Where a link points, without following any further link."""
    return os.path.normpath(os.path.join(os.path.dirname(path), os.readlink(path))) if os.path.islink(path) else path


def holds(readable: Sequence[str], workspace: str, path: str) -> bool:
    """Whether a path belongs to a toolchain. The machine's and git's settings are readable, but do not count."""
    found = discovery.find_repository(workspace)
    others = ["/etc", *((f"{found.root}/.git", found.common or "/etc") if found else ())]
    folders = (folder for folder in readable if folder not in others and inside(folder, path))
    return any(map(os.path.isdir, folders)) and not is_secret(path)
