"""`harness-tui doctor`: says what this machine supports, and what is used of the person's set-up."""

import contextlib
import os
import shutil
import sys
from argparse import Namespace

from harness_tui import __version__
from harness_tui.agent import setup_report
from harness_tui.cli.check import temporary_sandbox
from harness_tui.confinement import install_hints
from harness_tui.confinement.confinement import Confinement
from harness_tui.confinement.enforcer import ConfinedCommand, Monitor
from harness_tui.confinement.writable import WritableConfinement
from harness_tui.errors import HarnessError, explain
from harness_tui.host.host import Host
from harness_tui.model import selection
from harness_tui.paths import cache_folder, from_home
from harness_tui.project.instructions import library, readers
from harness_tui.project.project import Project
from harness_tui.protocol.data import Launch
from harness_tui.text import one_line, visible
from harness_tui.workspace.workspace import file_rules

_WITHOUT_NAMESPACES = (
    "a preview runs in a copy at another path, and says so if that could matter",
    "in auto, commands are offline, with $TMPDIR in place of /tmp; what needs the network or listens asks",
    "in auto, secret files in the workspace cannot be hidden, so you are asked about them once",
    "in auto, protected files are guarded less strictly, so a hostile program could change one",
    "commands can tell which files exist outside, and see the list of processes",
)


def _row(good: object, name: str, detail: str, remedy: str = "") -> None:
    print(visible(f"{'ok' if good else 'no'}  {name:12} {detail}"))
    if remedy and not good:
        print(f"    {'':12} fix: {remedy}")


async def _obstacle_to_auto(confinement: Confinement) -> str:
    """Runs a command that does nothing, with all the mounts and the network that one in `auto` would have here."""
    writable, said = WritableConfinement(confinement), bytearray()
    is_watched = not confinement.support.no_watch
    monitor = Monitor(lambda _: 0, lambda _: None) if is_watched else None
    try:
        async with contextlib.aclosing(writable), writable.boundary({}, lambda _: True, is_watched) as boundary:
            code = await confinement.enforcer.run(
                boundary.limits, ConfinedCommand(":", said.extend, 60, monitor=monitor)
            )
    except (HarnessError, OSError) as error:
        return explain(error)
    return "" if code == 0 else said.decode(errors="replace").strip() or "a command did not end"


async def _print_confinement(confinement: Confinement) -> None:
    found = await confinement.probe()
    remedy = install_hints.for_bubblewrap() if found.no_bubblewrap else ""
    _row(not found.obstacle, "confinement", found.obstacle or f"previews work, with {found.name}", remedy)
    if found.obstacle:
        return
    obstacle = await _obstacle_to_auto(confinement)
    install = f"{install_hints.installer()} util-linux" if "nsenter" in obstacle else ""
    _row(not obstacle, "auto", f"each command asks here, since {obstacle}" if obstacle else "works here", install)
    if found.no_watch:
        _row(False, "write watch", f"snapshots find a command's changes instead, since {found.no_watch}")
    if not found.namespaces:
        _row(False, "namespaces", found.no_bubblewrap, remedy)
        for lack in _WITHOUT_NAMESPACES:
            print(f"    {'':12} - {lack}")
        return
    slow = "previews run in a copy, and auto downloads packages anew; an overlay needs bubblewrap 0.11 and Linux 5.11"
    _row(found.overlay, "overlay", "previews need no copy" if found.overlay else slow, install_hints.NEWER)
    if found.overlay and not await confinement.has_overlays_on_caches():
        cause = f"auto downloads packages anew, since the disk of {from_home(cache_folder())} takes no overlay"
        _row(False, "caches", cause, "set XDG_CACHE_HOME to a folder on a local disk")
    if not found.own_proc:
        _row(False, "/proc", "a fresh one is refused here, so confined commands see the machine's list of processes")


async def _print_setup(project: Project) -> None:
    with temporary_sandbox() as sandbox:
        depth, rules = await readers.repository_depth(sandbox), await file_rules(sandbox, project.rules())
        found = await setup_report.accounts(project, await library.load(readers.ProjectFiles(sandbox, depth, rules)))
    print("\nYour set-up here:" if found else "\nThere are no settings, instructions or skills here.")
    for file in found:
        print(one_line(f"{file.path}: {file.taken or 'nothing is used'}"))
        for item in file.left:
            print(f"  not used: {one_line(item)}")


async def run(host: Host, arguments: Namespace) -> int:
    print(f"harness-tui {__version__} on Python {sys.version.split()[0]}, {sys.platform}")
    os.chdir(arguments.folder)
    project = None
    try:
        project = Project(Launch(os.getcwd()))
        settings = project.settings
        model = settings.model or selection.default_name(settings.base_url)
        _row(not project.problems, "settings", " ".join(project.problems) or "valid")
        _row(model, "model", model or "no key or server is set", "export ANTHROPIC_API_KEY=…")
    except HarnessError as error:
        _row(False, "settings", str(error))
    with temporary_sandbox() as sandbox:
        await _print_confinement(sandbox.confinement())
    for names, purpose, package in (
        ("bash", "commands", "bash"),
        ("git", "telling which deleted files git has", "git"),
        ("rg", "faster search", "ripgrep"),
        ("ssh", "ssh://… addresses", "openssh-client"),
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
