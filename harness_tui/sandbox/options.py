"""What a session tells the back end that it makes."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Options:
    home: Path  # A private folder that lasts as long as the session does.
    name: str  # Unique to the session.
    pass_env: tuple[str, ...] = ()
    toolchains: tuple[str, ...] = ()
    network: bool = False
    memory_mb: int = 2048
    cpus: float = 2.0
    lifetime_minutes: float = 240.0
    standalone: bool = False  # Made by a public function, so `stop()` also removes `home`.
    touched: Iterable[str] = ()  # A live view of the paths that a snapshot saves even if they are ignored.
