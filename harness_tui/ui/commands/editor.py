"""Hands some bytes to the person's own editor."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

from harness_tui.errors import HarnessError
from harness_tui.paths import state_folder
from harness_tui.ui.workbench import Workbench

_TAKE_A_LINE = {"vi", "vim", "nvim", "nano", "emacs", "micro", "kak"}


@contextlib.contextmanager
def edit_bytes(bench: Workbench, name: str, data: bytes, line: int = 0) -> Iterator[bytes]:
    """If what was written cannot be used, the edited file stays, and the error says where."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or "vi"
    path = Path(tempfile.mkdtemp(dir=state_folder("editing")), name)
    path.write_bytes(data)
    place = [f"+{line}"] if line and os.path.basename(editor.split()[0]) in _TAKE_A_LINE else []
    status = bench.app.run_in_terminal(["sh", "-c", f'{editor} "$@"', "sh", *place, str(path)])
    edited = path.read_bytes()
    try:
        if status:
            raise HarnessError(f"{editor} ended with status {status}, so nothing was changed. Check $EDITOR.")
        yield edited
    except HarnessError as error:
        if edited != data:
            raise HarnessError(f"{error} Your version is in {path}") from error
        shutil.rmtree(path.parent)
        raise
    shutil.rmtree(path.parent)
