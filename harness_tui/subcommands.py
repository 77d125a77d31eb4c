"""The subcommands that need no screen."""

import asyncio
import json
import os
import shutil
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from harness_tui import __version__
from harness_tui.clients.oneshot import confirm, progress
from harness_tui.confinement import install_hints
from harness_tui.errors import HarnessError, UsageError
from harness_tui.journal.export import markdown
from harness_tui.paths import state_folder, workspace_state
from harness_tui.project.project import Project
from harness_tui.protocol.data import Launch
from harness_tui.store import board, catalog
from harness_tui.text import one_line, visible

if TYPE_CHECKING:
    from harness_tui.confinement.limits import Support
    from harness_tui.sandbox.local import LocalSandbox

_RESTORING = ("undo", "kept", "apply")
_LISTED = ("id", "title", "folder", "sandbox", "messages", "updated")
_WITHOUT_NAMESPACES = (
    "a preview runs in a copy at another path, and says so if that could matter",
    "in auto, commands are offline, with $TMPDIR in place of /tmp; what needs the network or listens asks",
    "in auto, secret files in the workspace cannot be hidden, so you are asked about them once",
    "in auto, files that make something run later are guarded by the watch on writes alone",
    "commands can tell which files exist outside, and see the list of processes",
)


@contextmanager
def _local() -> Iterator["LocalSandbox"]:
    from harness_tui.confinement.options import SandboxOptions
    from harness_tui.sandbox.local import LocalSandbox

    sandbox = LocalSandbox(".", SandboxOptions(state_folder(), f"check-{os.getpid()}"))
    try:
        yield sandbox
    finally:
        sandbox.confinement().clean_up()


async def check(arguments: Namespace) -> int:
    from harness_tui.approval.command_paths import Resolver, inspect_command
    from harness_tui.approval.hidden_paths import if_unconfined
    from harness_tui.policy.judge import judge
    from harness_tui.policy.verdict import Verdict
    from harness_tui.workspace.workspace import file_rules

    project = Project(Launch(os.getcwd(), mode=arguments.mode))
    rules, mode = project.rules(), project.settings.mode
    if arguments.command is None and not arguments.json and sys.stdin.isatty():
        raise UsageError("Name a command to check, as in: harness-tui check 'git status'")
    with _local() as sandbox:
        await sandbox.probe()
        sandbox.follow_rules(lambda: file_rules(sandbox, rules))
        guarded = await file_rules(sandbox, rules)

        async def verdict_on(command: str) -> Verdict:
            intent = await inspect_command(Resolver(sandbox), command, guarded)
            if judge(intent, "model", mode, rules).runs_unconfined:
                intent = await if_unconfined(sandbox, intent, mode)
            return judge(intent, "model", mode, rules)

        if not arguments.json:
            command = sys.stdin.read() if arguments.command is None else arguments.command
            verdict = await verdict_on(command)
            print(visible(f"{verdict.decision}: {verdict.reason}"))
            return 0
        status = 0
        lines = sys.stdin.buffer if arguments.command is None else [json.dumps({"command": arguments.command}).encode()]
        for number, line in enumerate(lines, 1):
            if not line.strip():
                continue
            try:
                command = json.loads(line)["command"]
                if not isinstance(command, str):
                    raise TypeError
            except (ValueError, LookupError, TypeError, RecursionError):
                status, answer = 2, {"verdict": "refuse", "reason": f'line {number} is not {{"command": "…"}}'}
            else:
                verdict = await verdict_on(command)
                answer = {"verdict": verdict.decision, "reason": verdict.reason}
            print(json.dumps(answer), flush=True)
        return status


async def sessions(arguments: Namespace) -> int:
    found = catalog.sessions()
    for summary in found:
        running = catalog.holder(summary.id) is not None
        if arguments.json:
            fields = {name: getattr(summary, name) for name in _LISTED}
            print(json.dumps(fields | {"running": running, "state": board.state_of(summary)}))
        else:
            state = "running" if running else "unapplied" if catalog.has_copy(summary.id) else ""
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(summary.updated))
            print(f"{summary.id}  {when}  {state:9}  {one_line(summary.folder)}  {one_line(summary.title)}")
    if not found and not arguments.json:
        progress("No sessions yet. Start one with: harness-tui .")
    return 0


async def export(arguments: Namespace) -> int:
    print(markdown(catalog.find(arguments.id).id), end="")
    return 0


async def trust(arguments: Namespace) -> int:
    project = Project(Launch(arguments.folder))
    if not project.waiting:
        progress("This project has no settings that are waiting for trust.")
        return 0
    progress(project.shown())
    if sys.stdin.isatty() and not await confirm("Trust these settings?"):
        return 1
    project.trust()
    print("Trusted, until their content changes.")
    return 0


def _row(good: object, name: str, detail: str, remedy: str = "") -> None:
    print(visible(f"{'ok' if good else 'no'}  {name:12} {detail}"))
    if remedy and not good:
        print(f"    {'':12} fix: {remedy}")


def _print_confinement(found: "Support") -> None:
    remedy = install_hints.for_bubblewrap() if found.no_bubblewrap else ""
    _row(not found.obstacle, "confinement", found.obstacle or f"previews and auto work, with {found.name}", remedy)
    if found.obstacle:
        return
    if not found.namespaces:
        _row(False, "namespaces", found.no_bubblewrap, remedy)
        for lack in _WITHOUT_NAMESPACES:
            print(f"    {'':12} - {lack}")
        return
    slow = "previews run in a copy; an overlay needs bubblewrap 0.11 and Linux 5.11"
    _row(found.overlay, "overlay", "previews need no copy" if found.overlay else slow, install_hints.NEWER)
    if not found.own_proc:
        _row(False, "/proc", "a fresh one is refused here, so confined commands see the machine's list of processes")
    nsenter = shutil.which("nsenter")
    detail = "for auto mode" if nsenter else "not on PATH, so auto mode asks for every command"
    _row(nsenter, "nsenter", detail, f"{install_hints.installer()} util-linux")


async def doctor(arguments: Namespace) -> int:
    from harness_tui.model import selection

    print(f"harness-tui {__version__} on Python {sys.version.split()[0]}, {sys.platform}")
    project = None
    try:
        project = Project(Launch(os.getcwd()))
        settings = project.settings
        selection.load_stored_keys()
        model = settings.model or selection.default_name(settings.base_url)
        _row(not project.problems, "settings", " ".join(project.problems) or "valid")
        _row(model, "model", model or "no key or server is set", "export ANTHROPIC_API_KEY=…")
    except HarnessError as error:
        _row(False, "settings", str(error))
    with _local() as sandbox:
        _print_confinement(await sandbox.confinement().probe())
    for names, purpose, package in (
        ("bash", "commands", "bash"),
        ("git", "telling which deleted files git has", "git"),
        ("rg", "faster search", "ripgrep"),
        ("ssh", "--sandbox ssh://…", "openssh-client"),
        ("podman docker", "--sandbox container:…", "podman"),
        ("kubectl", "--sandbox k8s:…", "kubernetes-client"),
    ):
        found = next((name for name in names.split() if shutil.which(name)), "")
        remedy = f"{install_hints.installer()} {package}"
        detail = f"for {purpose}" if found else f"not on PATH; needed for {purpose}"
        _row(found, found or names.split()[0], detail, remedy)
    if project:
        await _print_setup(project)
    return 0


async def _print_setup(project: Project) -> None:
    from harness_tui.agent import setup_report
    from harness_tui.project.instructions import library, readers
    from harness_tui.workspace.workspace import file_rules

    with _local() as sandbox:
        depth, rules = await readers.repository_depth(sandbox), await file_rules(sandbox, project.rules())
        found = await setup_report.accounts(project, await library.load(readers.ProjectFiles(sandbox, depth, rules)))
    print("\nYour set-up here:" if found else "\nThere are no settings, instructions or skills here.")
    for file in found:
        print(one_line(f"{file.path}: {file.taken or 'nothing is used'}"))
        for item in file.left:
            print(f"  not used: {one_line(item)}")


async def _run(name: str, arguments: Namespace) -> int:
    folder = getattr(arguments, "folder", None) or os.getcwd()
    if name in _RESTORING or any((workspace_state(folder, create=False) / "pending").glob("*")):
        from harness_tui import undo_commands

        await undo_commands.recover(folder)
        if name in _RESTORING:
            restoring = {"undo": undo_commands.undo, "kept": undo_commands.kept, "apply": undo_commands.apply}
            return await restoring[name](arguments)
    jobs = {"check": check, "sessions": sessions, "export": export, "trust": trust, "doctor": doctor}
    return await jobs[name](arguments)


def run(name: str, arguments: Namespace) -> int:
    return asyncio.run(_run(name, arguments))
