"""What a call means to do, with all that the sandbox knows about it, so that judging it needs no I/O."""

from collections.abc import Container, Sequence
from typing import Literal, NamedTuple

from harness_tui.policy.command_line import CommandLine
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.paths import Place

Caller = Literal["model", "subagent", "person", "check"]


class Harmless(NamedTuple):
    """It changes no file, runs no program and sends nothing."""


class UseFile(NamedTuple):
    place: Place
    writes: bool
    file_rules: FileRules


class UseService(NamedTuple):
    kind: Literal["fetch", "mcp"]
    name: str
    approved: bool = False  # Earlier in the same call.


class CommandPaths(NamedTuple):
    reads: Sequence[Place] = ()
    writes: Sequence[Place] = ()
    reached: Sequence[str] = ()  # All that the file rules must be held against.
    new_in_tmp: Container[Place] = ()
    renames_folder: bool = False  # In one step, which an overlay cannot do. `mv` falls back to copying.
    git_program: str = ""  # A setting of the repository that names one.
    stray_link: str = ""  # One that it would follow, outside or to a secret.


class RunCommand(NamedTuple):
    line: CommandLine
    paths: CommandPaths = CommandPaths()
    file_rules: FileRules = FileRules()
    confines: bool = False
    escapes: str = ""  # Why it cannot run confined, such as "it runs in the background".
    edited: bool = False  # The person wrote it at the prompt.


class LayerChange(NamedTuple):
    path: str
    new_and_ignored: bool
    deletes_file: bool


class KeepLayer(NamedTuple):
    changes: Sequence[LayerChange]
    file_rules: FileRules


Intent = Harmless | UseFile | UseService | RunCommand | KeepLayer
