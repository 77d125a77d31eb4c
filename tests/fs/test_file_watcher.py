import pytest

from harness_tui.fs.file_watcher import sends_all_events, silent_mount

MOUNTS = "/dev/a / ext4 rw 0 0\nnas:/x /my\\040share nfs4 rw 0 0\ntmpfs /my\\040share/tmp tmpfs rw 0 0\n"


@pytest.mark.parametrize(
    ("folder", "kind"), [("/my share/code", "nfs4"), ("/my share/tmp/code", ""), ("/my share-2", ""), ("/home", "")]
)
def test_a_folder_is_polled_if_its_own_mount_sends_no_events(tmp_path, folder, kind):
    (tmp_path / "mounts").write_text(MOUNTS)
    assert silent_mount(folder, tmp_path / "mounts") == kind


@pytest.mark.parametrize(("folder", "sends"), [("/", False), ("/my share/code", False), ("/home", True)])
def test_a_tree_sends_all_events_only_if_no_mount_in_it_is_silent(tmp_path, folder, sends):
    (tmp_path / "mounts").write_text(MOUNTS)
    assert sends_all_events(folder, tmp_path / "mounts") == sends
