"""Describes where the model works, so that it need not spend its first calls on finding out."""

import asyncio
import contextlib
import json
import re
from collections.abc import Sequence

from harness_tui.errors import HarnessError
from harness_tui.git import status as git_status
from harness_tui.project import virtualenv
from harness_tui.project.instructions.readers import ProjectFiles
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.origin import Copy
from harness_tui.tasks.installs import NODE_RUNNERS
from harness_tui.text import count, one_line

_PATIENCE_SECONDS = 3
_A_COPY = "It is a copy. The person reviews your changes, and merges them into the original."
_MOST_NAMES = 40
_MOST_TASKS = 15
_SYSTEM = f"""\
uname -sm; sed -n 's/^PRETTY_NAME=//p' /etc/os-release 2>/dev/null; {virtualenv.FIND}
if [ -L "$_env" ]; then echo "commands run with $_env activated, a link that may be broken for confined ones"
elif [ -n "$_env" ]; then echo "commands run with $_env activated"
elif ! command -v python >/dev/null && command -v python3 >/dev/null; then echo "python3 but no python"; fi"""
_RECIPES = {"Makefile": "make", "GNUmakefile": "make", "justfile": "just", "Justfile": "just"}
_RECIPE = re.compile(r"^@?([A-Za-z][\w-]*)((?: +(?:[^\s:=]+(?:=\S+?)?))*) *:(?!:?=)", re.MULTILINE)
_RUNNERS = {
    "uv.lock": "uv",
    "poetry.lock": "poetry",
    "tox.ini": "tox",
    "noxfile.py": "nox",
    "Cargo.toml": "cargo",
    "go.mod": "go",
    "gradlew": "./gradlew",
    "mvnw": "./mvnw",
    "Taskfile.yml": "task",
    "Rakefile": "rake",
}


async def describe(sandbox: BaseSandbox, files: ProjectFiles) -> str:
    """What cannot be found out soon is left out: the model can still look for itself."""
    lines = [f"Sandbox: {sandbox.type}. Workspace: {sandbox.command_directory}; paths start there."]
    if isinstance(sandbox, Copy):
        lines += [_A_COPY, *sandbox.caveats, *sandbox.hints()]
    with contextlib.suppress(HarnessError, OSError, TimeoutError):
        async with asyncio.timeout(_PATIENCE_SECONDS):
            entries = sorted(await sandbox.list_folder(""), key=lambda entry: (entry.name.startswith("."), entry.name))
            names = [f"{entry.name}/" if entry.is_folder else entry.name for entry in entries if entry.name != ".git"]
            lines.append(f"It holds: {_listed(names, _MOST_NAMES)}" if names else "It is empty.")
            lines.append(await _system(sandbox))
            if runners := await _task_runners(files, names):
                lines.append(f"Task runners: {', '.join(runners)}.")
            lines.append(f"Git, when this session began: {await git_status.describe(sandbox)}.")
    return "\n".join(lines)


def _listed(names: Sequence[str], most: int) -> str:
    shown = " ".join(one_line(name[:60]) for name in names[:most])
    return f"{shown} and {count(len(names) - most, 'other')}" if len(names) > most else shown


async def _system(sandbox: BaseSandbox) -> str:
    _, output = await sandbox.capture(_SYSTEM)
    facts = output.decode(errors="replace").replace('"', "").splitlines()
    return f"System: {one_line(', '.join(facts)[:200])}."


async def _task_runners(files: ProjectFiles, names: Sequence[str]) -> list[str]:
    read = await files.read([name for name in names if name in (*_RECIPES, "package.json")])
    contents = {name: data for name, data in read.items() if isinstance(data, bytes)}
    tasks: dict[str, list[str]] = {runner: [] for name, runner in _RUNNERS.items() if name in names}
    for name in filter(_RECIPES.__contains__, names):
        text = contents.get(name, b"").decode(errors="replace")
        # After the first name, make has more targets, and just has arguments.
        heads = (first + rest if _RECIPES[name] == "make" else first for first, rest in _RECIPE.findall(text))
        found = (task for head in heads for task in head.split() if re.fullmatch(r"[\w-]+", task))
        tasks[_RECIPES[name]] = list(dict.fromkeys(found))
    if "package.json" in names:
        # In a monorepo the lock file is at the root.
        locks = await files.find([folder + lock for folder in files.folders for lock in NODE_RUNNERS])
        runner = NODE_RUNNERS[min(locks, key=len).rpartition("/")[2]] if locks else "npm"
        with contextlib.suppress(ValueError, LookupError, TypeError, AttributeError):
            tasks[f"{runner} run"] = list(json.loads(contents["package.json"])["scripts"].keys())
    return [f"{runner} ({_listed(found, _MOST_TASKS)})" if found else runner for runner, found in tasks.items()]
