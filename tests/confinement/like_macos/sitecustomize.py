"""Takes from every Python that starts what macOS does not have."""

import ctypes
import os
import select
import selectors
import shutil
import socket
import sys
import sysconfig
import tempfile
import urllib.request  # noqa: F401 - Imported later, it would look for a module that only macOS has.

sysconfig.get_config_vars()  # The same goes for this.
MISSING = {
    os: "O_PATH O_TMPFILE O_NOATIME O_DIRECT getxattr setxattr listxattr removexattr posix_fadvise posix_fallocate "
    "memfd_create eventfd pidfd_open pipe2 fdatasync copy_file_range splice sched_getaffinity waitid getrandom",
    select: "epoll",
    socket: "SO_PEERCRED AF_NETLINK SOCK_NONBLOCK SOCK_CLOEXEC",
}
for module, names in MISSING.items():
    for name in names.split():
        delattr(module, name)
        if name in getattr(module, "__all__", ()):
            module.__all__.remove(name)
# These modules have already chosen for Linux.
selectors.DefaultSelector = selectors.PollSelector
tempfile._O_TMPFILE_WORKS = False
shutil._copyxattr = lambda *_, **__: None


def no_function(library, name):
    raise AttributeError(name)


ctypes.CDLL.__getitem__ = no_function
sys.platform = "darwin"
