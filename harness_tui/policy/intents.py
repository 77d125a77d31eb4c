"""What a call means to do, with all that the sandbox knows about it, so that judging it needs no I/O."""

from collections.abc import Container, Mapping, Sequence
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
    within_limits: bool = False  # In `auto`: a scratch file, or a toolchain's that is only read.
    is_plain: bool = False  # It has a secret file's name, but holds no secret.


class UseFiles(NamedTuple):
    files: Sequence[UseFile]


class UseService(NamedTuple):
    kind: Literal["fetch", "mcp"]
    name: str
    approved: bool = False  # Earlier in the same call.


UNCHECKED = "a file that could not be checked in time"  # Stands among the paths that a command exposes.


class Exposure(NamedTuple):
    """The hidden files that a command would show, and what keeps the others out of it if it is not confined."""

    paths: Sequence[str] = ()
    filtered: Mapping[str, str] = {}  # Those that a search names with each line, as it names them and by their paths.
    attributes: str = ""  # For git, if it prints contents.


NO_EXPOSURE = Exposure()


class CommandPaths(NamedTuple):
    reads: Sequence[Place] = ()
    writes: Sequence[Place] = ()
    reached: Sequence[str] = ()  # All that it reads or names, as far as the file rules care.
    changed: Sequence[str] = ()  # The same for what it changes.
    within_limits: Container[Place] = ()  # Outside the workspace, but a scratch file, or a toolchain's that it reads.
    plain: Container[str] = ()  # As in `UseFile`.
    signs: bool = False  # It makes a commit or a tag, and git's settings have those signed.
    masked_change: str = ""  # A tracked hidden file with uncommitted changes, if it would stage or stash those.
    git_program: str = ""  # A setting of the repository that names one.
    stray_link: str = ""  # One that it would follow, outside or to a hidden file.


class RunCommand(NamedTuple):
    line: CommandLine
    paths: CommandPaths = CommandPaths()
    file_rules: FileRules = FileRules()
    confines: bool = False
    escapes: str = ""  # Why it cannot run confined, such as "it asks to run unconfined".
    edited: bool = False  # The person wrote it at the prompt.
    background: bool = False
    sealed: bool = False  # As in `Abilities`.
    offline: bool = False  # Confined, it could neither reach a host nor listen.
    exposure: Exposure = NO_EXPOSURE


class LendSecrets(NamedTuple):
    paths: Sequence[str]
    file_rules: FileRules
    cannot_hide: bool = False  # Nobody wants them, but every command in `auto` would be able to read them.


class AcceptChanges(NamedTuple):
    """Those of a command in `auto` that has ended."""

    deleted: int
    damages_git: bool


Intent = Harmless | UseFile | UseFiles | UseService | RunCommand | LendSecrets | AcceptChanges
