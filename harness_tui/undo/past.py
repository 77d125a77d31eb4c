"""Shows a command the workspace as it was before this session's changes."""

import contextlib
import io
import os
import tarfile
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from harness_tui import process
from harness_tui.background import uninterrupted
from harness_tui.errors import HarnessError
from harness_tui.files import Change, Node, same, version
from harness_tui.journal.journal import Journal
from harness_tui.journal.ledger import Ledger
from harness_tui.policy.paths import is_secret
from harness_tui.project import test_files
from harness_tui.protocol import events
from harness_tui.text import some
from harness_tui.workspace.workspace import Workspace

NOT_IN_PLACE = 125  # The exit status if the view could not be made.


async def changes(workspace: Workspace, ledger: Ledger, paths: Iterable[str]) -> list[Change]:
    """From the start to the present. What may once have been hidden is left out, as is what lies outside."""
    is_denied = (await workspace.file_rules()).hiding.covering
    shown = (path for path in paths if not (path.startswith(("/", "../")) or is_secret(path) or is_denied(path)))
    old = await workspace.old_nodes({path: ledger.first[path] for path in sorted(shown)})
    now = await workspace.sandbox.nodes_at(old)
    return [Change(path, node, now.get(path)) for path, node in old.items() if not same(node, now.get(path))]


async def changed_tests(workspace: Workspace, ledger: Ledger, command: str, with_new: bool = False) -> list[Change]:
    """The changes to the tests that `command` runs, and to their settings. New tests count only `with_new`."""

    def counts(change: Change) -> bool:
        is_wanted = change.before or (with_new and change.path not in command)
        return test_files.changes_settings(change) or bool(is_wanted and test_files.is_test(change.path, command))

    paths = (path for path in ledger.marks if test_files.is_test(path, command) or test_files.may_hold_settings(path))
    found = await changes(workspace, ledger, (path for path in paths if not workspace.sandbox.ignored(path)))
    return list(filter(counts, found))


async def to_take_back(workspace: Workspace, ledger: Ledger, paths: Iterable[str]) -> list[Change]:
    """Build output that has no backup is just left out."""
    found = await changes(workspace, ledger, paths)
    lacking = {one.path for one in found if one.before and one.before.kind != "folder" and not one.before.has_bytes}
    if lost := sorted(path for path in lacking if not workspace.sandbox.ignored(path)):
        raise HarnessError(f"The workspace cannot be shown as it was, since there is no backup of {some(lost)}.")
    return [change._replace(before=None) if change.path in lacking else change for change in found]


@contextlib.contextmanager
def in_view(taken_back: Sequence[Change]) -> Iterator[tuple[str, list[int]]]:
    """Yields the start of a script that takes these changes back where it runs, and the descriptors that it reads."""
    if not taken_back:
        yield "", []
        return
    gone = [change.path for change in taken_back if not (change.before and change.before.kind == "folder")]
    names = b"".join(os.fsencode(f"./{path}\0") for path in gone)
    with process.memory_file(names) as listed, process.memory_file(_archive(taken_back)) as archive:
        unpack = f" && tar -xmopf - <&{archive}" if any(change.before for change in taken_back) else ""
        failure = f"echo '[The old files could not be put in place, so the command did not run.]'; exit {NOT_IN_PLACE}"
        yield f"xargs -0 rm -rf <&{listed}{unpack} || {{ {failure}; }}; ", [listed, archive]


def _archive(taken_back: Sequence[Change]) -> bytes:
    with tarfile.open(fileobj=(made := io.BytesIO()), mode="w", format=tarfile.GNU_FORMAT) as archive:
        for path, old in ((change.path, change.before) for change in taken_back if change.before):
            entry, data = tarfile.TarInfo(path), _bytes_of(old)
            entry.mode = old.mode
            if old.kind == "file":
                entry.size = len(data)
            else:
                entry.type = tarfile.SYMTYPE if old.kind == "link" else tarfile.DIRTYPE
                entry.linkname = os.fsdecode(data)
            archive.addfile(entry, io.BytesIO(data))
    return made.getvalue()


def _bytes_of(node: Node) -> bytes:
    if node.source and node.data is None:
        with open(node.source, "rb") as file:
            return file.read()
    return b"".join(node.pieces()) if node.pieces else node.data or b""


@contextlib.asynccontextmanager
async def swapped_in(workspace: Workspace, journal: Journal, taken_back: Sequence[Change]) -> AsyncIterator[None]:
    """Takes these changes back in a copy's own files during the block. That works in any sandbox."""
    assert workspace.origin
    back = [Change(path, now, old) for path, old, now, _ in taken_back if not Change(path, old, now).is_folder]
    journal.record(events.Swapped({change.path: version(change.before) for change in back}))
    try:
        await workspace.changes.apply("Putting old files in place for a test run", back, is_unseen=True)
        yield
    finally:
        await uninterrupted(swap_back(workspace, journal))


async def swap_back(workspace: Workspace, journal: Journal) -> None:
    """Also finishes a swap that a crash cut short."""
    if journal.swapped:
        new, now = await workspace.old_nodes(journal.swapped), await workspace.sandbox.nodes_at(journal.swapped)
        back = [Change(path, now.get(path), node) for path, node in new.items() if not same(now.get(path), node)]
        await workspace.changes.apply("Putting the new files back after a test run", back, is_unseen=True)
        journal.record(events.Swapped({}))
