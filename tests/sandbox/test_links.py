"""Whether a path is inside the workspace rests on following its links as the kernel does."""

import os
import subprocess
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_tui.fs import disk
from harness_tui.sandbox.remote import scripts
from tests.support.model import call
from tests.support.sandboxes import on

LINKS = ["a", "b *", "c\n", "d/a"]
PATHS = st.lists(st.sampled_from([*LINKS, "d", "file", "gone", "..", "."]), min_size=1, max_size=4).map("/".join)


@pytest.mark.parametrize("shell", ["sh", "bash", "busybox sh"])
def test_both_sides_follow_links_as_the_kernel_does(world, shell, needs):
    needs(shell.split()[0])

    @settings(max_examples=max(settings().max_examples // 10, 50))
    @given(st.tuples(*[st.tuples(st.booleans(), PATHS)] * len(LINKS)), st.lists(PATHS, min_size=12, max_size=12))
    def holds(targets, names):
        root = tempfile.mkdtemp(dir=world.folder)
        os.mkdir(f"{root}/d")
        os.mknod(f"{root}/file")
        for link, (absolute, target) in zip(LINKS, targets, strict=True):
            os.symlink(f"{root}/{target}" if absolute else target, f"{root}/{link}")
        paths = [f"{root}/{name}" for name in names]
        found = [disk.resolve(path) for path in paths]
        far = subprocess.run([*shell.split(), "-c", scripts.resolve(paths)], capture_output=True, check=True, text=True)
        assert far.stdout.split("\0")[:-1] == found
        for path, real in zip(paths, found, strict=True):
            if os.path.exists(path):
                assert os.path.samefile(path, real)
            if os.path.exists(real):
                assert os.path.realpath(real, strict=True) == real

    holds()


@on("local", "ssh")
def test_no_trick_with_links_reads_a_secret_unasked_and_a_loop_can_be_deleted(world, spec):
    world.write(".env", "KEY=private")
    # Through `s`, `t` lies deeper than a whole path may be long.
    deep = "/".join(["x" * 200] * 12)
    world.shell(
        f"ln -s .env plain; ln -s loop loop; mkdir -p {deep}; ln -s {deep} s; mkdir -p s/{deep};"
        f"ln -s {deep} s/t; ln -s {world.folder}/.env s/t/far"
    )
    *refused, deleted = world.results(
        call("read", path="loop/../plain"),
        call("bash", command="cat s/t/far"),
        call("delete", path="loop"),
        mode="edit",
    )
    assert all("did not run" in result.lower() for result in refused), refused
    assert "private" not in world.model.heard
    assert deleted.startswith("Deleted loop")
