"""Shows a command the workspace as it was before this session's changes."""

import contextlib
import io
import os
import tarfile
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence

from harness_tui import process
from harness_tui.background import uninterrupted
from harness_tui.errors import HarnessError
from harness_tui.files import Change, Node, same
from harness_tui.journal.ledger import Ledger
from harness_tui.project.secrets import hidden_among
from harness_tui.project.test_files import is_test
from harness_tui.text import parents, some
from harness_tui.workspace.workspace import Workspace

NOT_IN_PLACE = 125  # The exit status if the view could not be made.
_SWAP, _SWAP_BACK = "Putting old files in place for a test run", "Putting the new files back after a test run"


async def changes(workspace: Workspace, ledger: Ledger, paths: Iterable[str]) -> list[Change]:
    """From the start to the present. Hidden files are left out, and so is what lies outside the workspace."""
    inner = [path for path in sorted(paths) if not path.startswith(("/", "../"))]
    hidden = await hidden_among(workspace.sandbox, await workspace.file_rules(), inner)
    old = await workspace.old_nodes({path: ledger.first[path] for path in inner if path not in hidden})
    now = await workspace.sandbox.nodes_at(old)
    return [Change(path, node, now.get(path)) for path, node in old.items() if not same(node, now.get(path))]


async def changed_tests(workspace: Workspace, ledger: Ledger) -> list[Change]:
    """The tests that were there at the start, and have been changed or deleted."""
    old = (path for path, mark in ledger.marks.items() if mark != "A" and is_test(path))
    return await changes(workspace, ledger, (path for path in old if not workspace.sandbox.ignored(path)))


async def to_take_back(workspace: Workspace, ledger: Ledger, keeps_tests: bool = False) -> list[Change]:
    """All of the session's changes, or all but those to tests. Build output that has no backup is just left out."""
    kept = {path for path in ledger.first if keeps_tests and is_test(path)}
    kept |= {folder for path in kept for folder in parents(path)}
    found = await changes(workspace, ledger, ledger.first.keys() - kept)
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
async def swapped_in(workspace: Workspace, ledger: Ledger, taken_back: Sequence[Change]) -> AsyncIterator[None]:
    """Takes these changes back in a copy's own files during the block. That works in any sandbox."""
    assert workspace.origin
    back = [Change(path, now, old) for path, old, now, _ in taken_back if not Change(path, old, now).is_folder]
    try:
        await workspace.changes.apply(_SWAP, back, is_unseen=True)
        yield
    finally:
        await uninterrupted(swap_back(workspace, ledger))


async def swap_back(workspace: Workspace, ledger: Ledger) -> None:
    """Also finishes a swap that a crash cut short."""
    wanted = {}
    for path, made in ledger.history.items():
        swaps = [one for one in made if one.author and one.author.call in (_SWAP, _SWAP_BACK)]
        if swaps and swaps[-1].author and swaps[-1].author.call == _SWAP:
            wanted[path] = swaps[-1].change.before
    if wanted:
        new, now = await workspace.old_nodes(wanted), await workspace.sandbox.nodes_at(wanted)
        back = [Change(path, now.get(path), node) for path, node in new.items()]
        await workspace.changes.apply(_SWAP_BACK, back, is_unseen=True)
