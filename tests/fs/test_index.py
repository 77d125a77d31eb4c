"""An index that has followed changes says what a new one says, by folders' times and by events."""

import contextlib
import os
import random
import shutil

import pytest

from harness_tui.fs import folder_events, index
from harness_tui.fs.index import Index

FOLDERS = ["a", "a/b", "a/b/c", "d", "out"]
FILES = ["x", "y", ".env", ".envrc"]


@pytest.fixture
def with_events(monkeypatch):
    monkeypatch.setattr(folder_events, "MIN_FOLDERS", 1)


def change(root, chance):
    folder, other = (root / name for name in chance.sample(FOLDERS, 2))
    file, new = folder / chance.choice(FILES), other / chance.choice(FILES)
    on_files = [file.touch, file.touch, file.unlink, lambda: file.rename(new), lambda: file.symlink_to("x")]
    on_folders = [
        lambda: folder.mkdir(parents=True),
        lambda: folder.rename(other),
        lambda: (shutil.rmtree(folder), folder.mkdir()),
        lambda: (root / ".gitignore").write_text(chance.choice(["out\n", "y\n"])),
        lambda: (shutil.move(root, f"{root}-{chance.random()}"), folder.mkdir(parents=True)),
    ]
    with contextlib.suppress(OSError):
        chance.choice(on_files * 4 + on_folders)()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("by_events", [False, True])
def test_the_index_follows_any_changes(tmp_path, request, seed, by_events, long_search):
    if by_events:
        request.getfixturevalue("with_events")
    root, chance = tmp_path / "tree", random.Random(seed)
    for folder in FOLDERS:
        (root / folder).mkdir(parents=True)
    followed = Index(str(root))
    for _ in range(300):
        change(root, chance)
        new = Index(str(root))
        assert (followed.sensitive_paths(), followed.listing()) == (new.sensitive_paths(), new.listing())


@pytest.mark.usefixtures("with_events")
@pytest.mark.parametrize(("allowance", "looks"), [(1000, False), (20, True)])
def test_events_spare_the_look_at_each_folder_unless_watches_are_scarce(tmp_path, monkeypatch, allowance, looks):
    (tmp_path / "tree/a").mkdir(parents=True)
    (tmp_path / "allowance").write_text(str(allowance))
    monkeypatch.setattr(folder_events, "_ALLOWANCE", tmp_path / "allowance")
    followed, stamps, passes = Index(str(tmp_path / "tree")), index._stamps, []
    followed.listing(), followed.listing()
    monkeypatch.setattr(index, "_stamps", lambda *given: passes.append(given) or stamps(*given))
    (tmp_path / "tree/a/.env").touch()
    assert (followed.sensitive_paths().secrets, bool(passes)) == (["a/.env"], looks)


@pytest.mark.usefixtures("with_events")
def test_more_events_than_the_queue_holds_lose_nothing(tmp_path):
    (tmp_path / "a").mkdir()
    followed = Index(str(tmp_path))
    followed.listing(), followed.listing()
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for _ in range(int(limit.read()) // 2 + 1):
            os.symlink("x", tmp_path / "link")
            os.unlink(tmp_path / "link")
    (tmp_path / "a/.env").touch()
    assert followed.sensitive_paths().secrets == ["a/.env"]
