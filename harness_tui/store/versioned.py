"""Reads stored files, and refuses those whose format is newer than this program."""

from pathlib import Path
from typing import TypeVar

import msgspec

from harness_tui.errors import HarnessError
from harness_tui.protocol import wire

S = TypeVar("S")


def require_known(path: Path, found: object, newest: int = 1) -> None:
    if isinstance(found, int) and found > newest:
        raise HarnessError(f"{path} was written by a later harness-tui. Upgrade to use it.")


def load(path: Path, kind: type[S], newest: int = 1) -> S | None:
    """Reads a JSON object with a `format` field. None if the file does not exist."""
    try:
        stored = wire.parse(path.read_bytes())
        require_known(path, stored.get("format"), newest)
        return msgspec.convert(stored, kind)
    except FileNotFoundError:
        return None
    except (ValueError, wire.WireError) as error:
        raise HarnessError(f"{path} is damaged: {error}. Fix it, or move it away.") from error
