"""What a call means to do, with all that the sandbox knows about it, so that judging it needs no I/O."""

from collections.abc import Container, Mapping, Sequence
from typing import Literal, NamedTuple

from harness_tui.policy.command_line import CommandLine
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.paths import Place
from harness_tui.protocol.data import Rule

Caller = Literal["model", "subagent", "person", "check"]


class Harmless(NamedTuple):
    """A call that changes no file, runs no program and sends nothing."""


class ReadRule(NamedTuple):
    """How the rules stand on reading a path outside the workspace."""

    allows: bool = False
    offered: str = ""  # If none does, the rule that "always" would store.


class UseFile(NamedTuple):
    place: Place
    writes: bool
    file_rules: FileRules
    within_limits: bool = False  # In `auto`: a scratch file, or a toolchain's that is only read.
    is_plain: bool = False  # The file has a secret file's name, but holds no secret.
    read_rule: ReadRule = ReadRule()


class UseFiles(NamedTuple):
    files: Sequence[UseFile]


class UseService(NamedTuple):
    kind: Literal["fetch", "mcp"]
    name: str
    approved: bool = False  # Earlier in the same call.
    near_side_asks: bool = False  # The person's own machine is to carry it out, and wants an approval first.


UNCHECKED = "a file that could not be checked in time"  # Stands among the paths that a command exposes.


class Exposure(NamedTuple):
    """The hidden files that a command would show, and what hides the other files from it if it is not confined."""

    paths: Sequence[str] = ()
    filtered: Mapping[str, str] = {}  # Files to drop from a search's output: from printed name to path.
    attributes: str = ""  # For git, if it prints contents.


NO_EXPOSURE = Exposure()


class CommandPaths(NamedTuple):
    reads: Sequence[Place] = ()
    writes: Sequence[Place] = ()
    reached: Sequence[str] = ()  # All that the command reads or names, as far as the file rules care.
    changed: Sequence[str] = ()  # The same for what the command changes.
    within_limits: Container[Place] = ()  # Outside the workspace, but a scratch file, or a toolchain's that is read.
    plain: Container[str] = ()  # As in `UseFile`.
    signs: bool = False  # The command makes a commit or a tag that git's settings have signed.
    masked_change: str = ""  # A tracked hidden file whose uncommitted changes would be staged or stashed.
    git_program: str = ""  # A setting of the repository that names a program.
    read_rules: Mapping[Place, ReadRule] = {}
    changes_environment: str = ""  # The command that installs into an environment outside the workspace.
    fetch_concern: str = ""
    pull_need: str = ""  # Why a confined merge of what was fetched would stop halfway.
    stray_link: str = ""  # A link that the command would follow outside, or to a hidden file.


class RunCommand(NamedTuple):
    line: CommandLine
    paths: CommandPaths = CommandPaths()
    file_rules: FileRules = FileRules()
    confines: bool = False
    escapes: str = ""  # Why the command cannot run confined, such as "it asks to run unconfined".
    edited: bool = False  # The person wrote the command at its approval.
    background: bool = False
    sealed: bool = False  # As in `Abilities`.
    offline: bool = False  # Confined, the command could neither reach a host nor listen.
    exposure: Exposure = NO_EXPOSURE
    has_unseen_code: bool = False  # It runs in a task's copy on this machine, whose edits nobody has approved.
    at_start: bool = False  # It is to run in a throw-away view, on the files from before the session's changes.
    may_try: bool = True  # The settings let a command run unasked in a throw-away view.


class SendInput(NamedTuple):
    """Text for a job's stdin."""

    text: str
    concern: str  # A right of the job for which a command would have to ask.


class StartSubagent(NamedTuple):
    """Starting a subagent that writes. Each of its calls is judged in its own session, and its changes here."""


class LendSecrets(NamedTuple):
    paths: Sequence[str]
    file_rules: FileRules
    cannot_hide: bool = False  # Nobody wants them, but every command in `auto` would be able to read them.


class AcceptChanges(NamedTuple):
    """The changes of a command that has ended."""

    deleted: int
    damages_git: bool
    restricted: tuple[Rule, str] | None = None  # A rule on files, and the changed path that it covers.
    concern: str = ""  # For which the write watch would have asked.


Intent = (
    Harmless | UseFile | UseFiles | UseService | RunCommand | SendInput | StartSubagent | LendSecrets | AcceptChanges
)
