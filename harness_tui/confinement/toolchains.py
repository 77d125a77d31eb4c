"""Works out what a confined command needs to read outside the workspace."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness_tui.policy.paths import inside

SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/nix", "/snap", "/home/linuxbrew")
SYSTEM_SECRETS = ("/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/ssh", "/etc/ssl/private", "/etc/kubernetes")
TOOLCHAINS = (  # In the home folder.
    *(".pyenv", ".rbenv", ".nvm", ".asdf", ".volta", ".bun", ".deno", ".rustup", ".sdkman", ".nix-profile"),
    *(".cargo/bin", ".cargo/registry", ".cargo/git", "go", ".m2/repository"),
    *(".local/bin", ".local/lib", ".local/pipx", ".virtualenvs"),
    *(f".local/share/{name}" for name in ("pipx", "uv/python", "uv/tools", "mise", "pnpm", "virtualenvs")),
    *("miniconda3", "miniforge3", "anaconda3", ".conda/envs"),
    *(".gitconfig", ".config/git/config", ".config/git/ignore"),
)


def readable(workspace: str, env: Mapping[str, str], more: Sequence[str], whole_repository: bool) -> list[str]:
    home = os.path.realpath(Path.home())
    paths = [os.path.join(home, name) for name in TOOLCHAINS]
    paths += map(os.path.expanduser, more)
    paths += [env.get(name, "") for name in ("VIRTUAL_ENV", "CONDA_PREFIX", "JAVA_HOME", "GOROOT")]
    for folder in [*env.get("PATH", "").split(":"), os.path.join(workspace, ".venv/bin")]:
        paths += _installations(folder)
    if root := _repository_root(workspace):
        paths += [str(root / ".git"), _shared_store(root)]
        if whole_repository:
            paths.append(str(root))
    chosen = list(filter(os.path.exists, SYSTEM))
    for path in sorted({os.path.normpath(path) for path in paths if os.path.isabs(path) and os.path.exists(path)}):
        covered = any(inside(folder, path) for folder in (workspace, *chosen))
        if not covered and not inside(os.path.realpath(path), home) and path != "/tmp":
            chosen.append(path)
    return chosen


def _installations(folder: str) -> list[str]:
    """What the programs in a folder on PATH need: their environment, and the Python that it was made from."""
    parent = os.path.dirname(folder)
    marks = ("pyvenv.cfg", "conda-meta", "shims", "include")
    python = os.path.dirname(os.path.dirname(os.path.realpath(os.path.join(folder, "python"))))
    # A hidden folder such as ~/.local holds much more than an installation.
    wholes = (place for place in (parent, python) if os.path.basename(place) != ".local")
    return [folder, *(place for place in wholes if any(os.path.exists(os.path.join(place, mark)) for mark in marks))]


def _repository_root(workspace: str) -> Path | None:
    folders = (Path(workspace), *Path(workspace).parents)
    return next((folder for folder in folders if os.path.exists(folder / ".git")), None)


def _shared_store(root: Path) -> str:
    """Where a linked work tree or a submodule keeps its history."""
    if not os.path.isfile(root / ".git"):
        return ""
    pointer = root / (root / ".git").read_text(errors="replace").removeprefix("gitdir:").strip()
    store = os.path.realpath(pointer).partition("/worktrees/")[0]
    return store if os.path.isdir(f"{store}/objects") else ""
