"""x"""

from harness_tui.changes.apply import recover_transactions
from harness_tui.changes.undo_store import UndoStore
from harness_tui.progress import Meter


async def finish_transactions(undo_store: UndoStore) -> list[str]:
    if not undo_store.pending.landings():
        return []
    async with undo_store.locked(meter := Meter()):
        return await recover_transactions(undo_store, meter)
