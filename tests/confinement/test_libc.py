"""Linux's own calls, as the watch makes them."""

import os
import subprocess
import sys

from harness_tui.confinement.linux import libc

RENAMING = "import os\nprint(flush=True)\nwhile True: os.rename('x', 'y'); os.rename('y', 'x')"


def test_a_path_through_a_parent_is_followed_while_another_program_renames_files(tmp_path):
    (tmp_path / "a").mkdir()
    (tmp_path / "x").touch()
    root = os.open(tmp_path, os.O_PATH)
    with subprocess.Popen([sys.executable, "-c", RENAMING], cwd=tmp_path, stdout=subprocess.PIPE) as other:
        try:
            other.stdout.readline()
            for _ in range(20_000):
                fd = libc.open_folder_in(root, "a/../a/..")
                assert os.path.sameopenfile(fd, root)
                os.close(fd)
        finally:
            other.kill()
            os.close(root)
