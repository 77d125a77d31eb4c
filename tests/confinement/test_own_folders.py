"""The folders that confined commands may write outside the workspace are cleared away safely."""

import pytest

from harness_tui.confinement.caches import Caches
from harness_tui.confinement.enforcer import ConfinedCommand
from harness_tui.sandbox import create_local_sandbox


def test_eviction_leaves_alone_the_folder_that_another_eviction_is_filling(world):
    caches = Caches(str(world.folder), cap=0)
    with caches.in_use():
        (filling := caches.folder / "other.evicted").mkdir()
        caches.evict()
        assert filling.exists()
    caches.evict()
    assert not filling.exists()


@pytest.mark.usefixtures("confinement")
async def test_a_commands_own_lfs_store_is_removed_however_deep_it_is(world):
    sandbox = create_local_sandbox(world.folder)
    await sandbox.probe()
    confinement, command = sandbox.confinement(), f'mkdir -p "$(git config lfs.storage)/{"d/" * 1100}"'
    assert await confinement.run(ConfinedCommand(command, print, 60)) == 0
    assert not list(confinement.dropped.iterdir())
    await sandbox.stop()
