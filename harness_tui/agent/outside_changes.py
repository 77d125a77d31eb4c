"""Tells the model which of the files that it has read have been changed by somebody else."""

import contextlib

from harness_tui.errors import HarnessError
from harness_tui.files import version
from harness_tui.journal.journal import Journal
from harness_tui.text import one_line, some
from harness_tui.workspace.workspace import Workspace

_LATEST = 100


async def tell(workspace: Workspace, journal: Journal) -> None:
    conversation, ledger = journal.conversation, journal.ledger
    seen = dict(list(conversation.seen.items())[-_LATEST:])
    with contextlib.suppress(HarnessError, OSError):
        nodes, changed = await workspace.sandbox.nodes_at(seen) if seen else {}, []
        for path, known in seen.items():
            now = found.digest if (found := version(nodes.get(path))) else ""
            own = made[-1].change.after if (made := ledger.history.get(path)) else None
            if now not in (known, conversation.outdated.get(path), own and own.digest):
                conversation.outdated[path] = now
                changed.append(path if now else f"{path} (deleted)")
        if changed:
            text = f"Somebody else has changed these files since you read them: {one_line(some(changed, 20))}."
            journal.note(text, "quiet", for_model=True)
