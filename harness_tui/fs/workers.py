"""Runs the functions of `snapshot_worker` on many files, in several processes."""

import itertools
import marshal
import math
import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from harness_tui import process
from harness_tui.files import batches
from harness_tui.fs import snapshot_worker

T = TypeVar("T")
_MAX_PROCESSES = 8


def side_by_side(
    function: Callable[..., T], work: Sequence[Sequence[object]], share: int, parts_per_core: int = 4
) -> Iterator[list[T]]:
    """Shares the work out among processes, since threads would spend their time waiting for each other.

    Less than `share` is not worth a process. The results come in parts, so the caller can work while the rest is done.
    """
    if (processes := min(len(work) // share, os.cpu_count() or 1, _MAX_PROCESSES)) < 2:
        yield list(itertools.starmap(function, work))
        return
    size = max(share, math.ceil(len(work) / (processes * parts_per_core)))
    with ThreadPoolExecutor(processes) as pool:
        yield from pool.map(partial(_in_process, function), batches(work, size))


def _in_process(function: Callable[..., T], work: Sequence[Sequence[object]]) -> list[T]:
    argv = [sys.executable, "-I", "-S", snapshot_worker.__file__, function.__name__]
    packed = marshal.dumps(list(work), snapshot_worker.MARSHAL)
    with process.memory_file(packed) as given, process.memory_file(b"") as output:
        if subprocess.run(argv, stdin=given, stdout=output).returncode:  # As when an upgrade has removed the file.
            return list(itertools.starmap(function, work))
        return list(marshal.loads(os.pread(output, os.fstat(output).st_size, 0)))
