"""The `bash` tool."""

from typing import Annotated

from msgspec import Meta

from harness_tui.tools.base import Tool


class Bash(Tool, frozen=True):
    """Run bash in the workspace, without a terminal; `cd` does not last. It is ended after `timeout` seconds,
    or with none becomes a job after 30. `background` starts a job such as a server.
    `unconfined` asks for credentials or outside paths, `lend` for secret files.
    WHEN TO USE: tests, builds, git. WHEN NOT TO USE: if another tool fits.
    DO NOT USE FOR: cat, grep, find or sed on files."""

    tool_name = "bash"
    for_subagents = True

    command: str
    timeout: Annotated[float, Meta(ge=0)] = 0
    background: bool = False
    unconfined: bool = False
    lend: tuple[str, ...] = ()
