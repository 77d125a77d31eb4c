"""Says what a command did in a layer."""

from msgspec.structs import replace

from harness_tui.approval.prediction import assess
from harness_tui.policy import paths
from harness_tui.protocol.data import FileChange, Preview
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.changes import in_use
from harness_tui.sandbox.files import Change, is_unread, version
from harness_tui.sandbox.layer import Layer
from harness_tui.text import bounded, count, some
from harness_tui.workspace import diffs, git
from harness_tui.workspace.checkpoints import is_cache


def notable(changes: list[Change]) -> list[Change]:
    """Without caches, git's new objects, and the index when git has only refreshed its file times."""

    def is_noise(change: Change) -> bool:
        if not paths.in_git_folder(change.path):
            return is_cache(change.path)
        before, after = change.before, change.after
        if change.path.endswith(".git/index") and before and after and before.data and after.data:
            return git.staged(before.data) == git.staged(after.data)
        return before is None and ".git/objects/" in change.path and "/info/" not in change.path

    return [change for change in changes if not is_noise(change)]


async def _obstacle(backend: Backend, layer: Layer) -> str:
    """Why the layer's changes cannot take the place of a real run."""
    every = [change for change in (*layer.changes, *layer.touched) if not is_cache(change.path)]
    if busy := sorted(await in_use(backend, every)):
        return f"another program has {some(busy)} open, and its later writes would be lost"
    if clashes := [change.path for change in every if change.conflict]:
        return f"someone else changed {some(clashes)} while the command ran"
    return ""


async def report(backend: Backend, layer: Layer, changes: list[Change], predicted: Preview, unseen: str) -> Preview:
    """`unseen` says what the layer could not have shown. A run that fell short keeps the prediction's rows too."""
    rows, warnings = await assess(backend, changes)
    if blocked := await _obstacle(backend, layer):
        warnings.append(f"These changes cannot be kept as they are, since {blocked}.")
    short = layer.stopped or (f"exit {layer.exit_code}" if layer.exit_code else "")
    caches = sum(is_cache(change.path) and not change.is_folder for change in layer.changes)
    output, tally = bounded(layer.output.text().rstrip(), 8000), diffs.tally(changes)
    if not short and not unseen:
        aside = f", apart from {count(caches, 'cache file')}" if caches else ""
        summary = f"Offline preview: exit 0 · {tally or 'no changes in the workspace'}{aside}"
        return Preview("complete", rows, summary, tuple(warnings), output, can_keep=not blocked)
    warnings.insert(0, f"The real run may do more{f': {unseen}' if unseen else ' than this'}.")
    listed = {row.path for row in rows}
    rows += tuple(
        replace(row, note=", ".join(filter(None, ("predicted", row.note))))
        for row in predicted.files
        if row.path not in listed
    )
    warnings += predicted.warnings
    summary = f"Offline preview INCOMPLETE: {short or 'exit 0'}" + (f" · so far {tally}" if tally else "")
    can_keep = bool(changes) and not layer.stopped and not blocked
    return Preview("incomplete", rows, summary, tuple(dict.fromkeys(warnings)), output, can_keep)


def differences(previewed: list[Change], made: list[FileChange]) -> list[str]:
    """The paths where a real run departed from its preview."""
    expected = {change.path: version(change.after) for change in previewed if not paths.in_git_folder(change.path)}
    unequal = expected.items() ^ {change.path: change.after for change in made}.items()
    return sorted({path for path, found in unequal if not found or not is_unread(found)})
