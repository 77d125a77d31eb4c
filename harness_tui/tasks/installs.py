"""Names the command that installs the dependencies which a landing has changed."""

import json
import os
import posixpath
import shlex
from collections.abc import Sequence

from harness_tui.files import Change, Node

NODE_RUNNERS = {"pnpm-lock.yaml": "pnpm", "yarn.lock": "yarn", "bun.lock": "bun", "bun.lockb": "bun"}
_NODE_LOCKS = {lock: f"{runner} install" for lock, runner in (*NODE_RUNNERS.items(), ("package-lock.json", "npm"))}
_BY_FILE = {
    **_NODE_LOCKS,
    "uv.lock": "uv sync --inexact",
    "poetry.lock": "poetry install",
    "pdm.lock": "pdm install",
    "requirements.txt": "pip install -r requirements.txt",
    "Gemfile.lock": "bundle install",
    "composer.lock": "composer install",
}


def command_for(folder: str, changes: Sequence[Change]) -> str:
    """Empty if there is nothing to install. This blocks."""
    places = {path: _BY_FILE[name] for path, _, after, _ in changes if after and (name := _name(path)) in _BY_FILE}
    if not any(_name(path) in _NODE_LOCKS for path in places):
        for path, before, after, _ in changes:
            if after and _name(path) == "package.json" and _dependencies(before) != _dependencies(after):
                beside = (command for lock, command in _NODE_LOCKS.items() if _is_beside(folder, path, lock))
                places[path] = next(beside, "npm install")
    steps = sorted({(posixpath.dirname(path), command) for path, command in places.items()})
    return " && ".join(
        f"(cd {shlex.quote(f'./{place}')} && {command})" if place else command for place, command in steps
    )


def _name(path: str) -> str:
    return posixpath.basename(path)


def _is_beside(folder: str, path: str, name: str) -> bool:
    return os.path.exists(os.path.join(folder, posixpath.dirname(path), name))


def _dependencies(manifest: Node | None) -> dict[str, object]:
    try:
        parts = json.loads(manifest.data or b"{}" if manifest else b"{}").items()
    except (ValueError, AttributeError):
        return {}
    return {name: listed for name, listed in parts if name.lower().endswith("dependencies") and listed}
