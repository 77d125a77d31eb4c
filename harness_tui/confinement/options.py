"""The options with which a session creates its sandbox."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from harness_tui.config import Settings


class SandboxOptions(NamedTuple):
    home: Path  # A private folder that lasts as long as the session does.
    name: str  # Unique to the session.
    settings: Settings = Settings()
    standalone: bool = False  # Made by a public function, so `stop()` also removes `home`.
    touched: Iterable[str] = ()  # A live view of the paths that a snapshot saves even if they are ignored.
    is_task: bool = False
    title: str = ""  # The task's title, which names its branch.
