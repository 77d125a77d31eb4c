"""The `bash` tool."""

from typing import Annotated, Literal

from msgspec import Meta

from harness_tui.tools.base import Tool


class Bash(Tool, frozen=True):
    """Run bash in the workspace, without a terminal; `cd` does not last. It is ended after `timeout` seconds,
    or with none becomes a job after 30. `background` starts a job such as a server. A job's end wakes you.
    `unconfined` asks for credentials or outside paths, `lend` for secret files.
    `at` runs it on a throw-away view of the files from before this session's changes, in place of git stash.
    WHEN TO USE: tests, builds, git. WHEN NOT TO USE: if another tool fits.
    DO NOT USE FOR: cat, grep, find or sed on files."""

    tool_name = "bash"
    for_subagents = True

    command: str
    timeout: Annotated[float, Meta(ge=0)] = 0
    background: bool = False
    unconfined: bool = False
    lend: tuple[str, ...] = ()
    at: Literal["", "start"] = ""

    @property
    def label(self) -> str:
        return "bash at start" if self.at else "bash"
