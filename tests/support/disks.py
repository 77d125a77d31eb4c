"""Small and odd disks, in a mount namespace of the test's own, and permissions that hold for root too."""

import contextlib
import ctypes
import os
import subprocess

import pytest

from tests.support.engines import require

_libc = ctypes.CDLL(None, use_errno=True)
_NEW_MOUNTS, _OWN_FOLDERS = 0x20000, 0x200
_OVERRIDES = 0b1110  # CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH and CAP_FOWNER.


def _call(function, *arguments):
    assert function(*arguments) == 0, os.strerror(ctypes.get_errno())


class Disks:
    def __init__(self, root):
        self._root = root
        self.mounted = []

    def _mount(self, folder, *arguments):
        os.makedirs(folder, exist_ok=True)
        subprocess.run(["mount", *arguments, folder], check=True, capture_output=True)
        self.mounted.append(folder)

    def small(self, folder, megabytes):
        self._mount(folder, "-t", "tmpfs", "-o", f"size={megabytes}M,mode=700", "tmpfs")

    def with_reflinks(self, folder):
        require("mkfs.xfs")
        with (image := self._root / "xfs.img").open("wb") as file:
            file.truncate(512 << 20)
        subprocess.run(["/usr/sbin/mkfs.xfs", "-q", image], check=True, capture_output=True)
        self._mount(folder, "-o", "loop", image)

    def ignoring_case(self, folder):
        require("mkfs.exfat", "mount.exfat-fuse")
        with (image := self._root / "exfat.img").open("wb") as file:
            file.truncate(64 << 20)
        subprocess.run(["/usr/sbin/mkfs.exfat", image], check=True, capture_output=True)
        self._mount(folder, "-t", "exfat-fuse", "-o", "loop", image)


def fill(folder, leaving=0):
    """Returns the file that takes up the room."""
    with (folder / "filler").open("wb", 0) as file:
        with contextlib.suppress(OSError):
            while True:
                file.write(bytes(1 << 16))
        file.truncate(file.tell() - leaving)
    return folder / "filler"


@pytest.fixture
def disks(world):
    """The namespace is this thread's, and that of each thread and process that it starts from now on."""
    require("mount", root=True)
    made, home, here = Disks(world.root), os.open("/proc/thread-self/ns/mnt", os.O_RDONLY), os.getcwd()
    _call(_libc.unshare, _NEW_MOUNTS)
    try:
        subprocess.run(["mount", "--make-rprivate", "/"], check=True)
        yield made
        world.end_sessions()
    finally:
        for folder in reversed(made.mounted):
            subprocess.run(["umount", "--lazy", folder], check=True)
        _call(_libc.unshare, _OWN_FOLDERS)
        _call(_libc.setns, home, _NEW_MOUNTS)
        os.close(home)
        os.chdir(here)


@pytest.fixture
def unprivileged():
    """Modes bind this thread, and those that it starts, as they would any other user."""
    header, sets = (ctypes.c_uint32 * 2)(0x20080522, 0), (ctypes.c_uint32 * 6)()
    _call(_libc.capget, header, sets)
    effective = sets[0]
    sets[0] &= ~_OVERRIDES
    _call(_libc.capset, header, sets)
    yield
    sets[0] = effective
    _call(_libc.capset, header, sets)
