"""Asks git whether one of its commands would show a hidden file in spite of the attributes that hide it."""

import contextlib
import os
import posixpath
import shlex
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from harness_tui.git import status as git_status
from harness_tui.git.command import GitError, SandboxGit
from harness_tui.git.environment import add_setting
from harness_tui.policy import git_attributes
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.intents import UNCHECKED
from harness_tui.policy.paths import is_secret
from harness_tui.policy.shell.git_reads import GitRead
from harness_tui.project.secrets import hidden_among
from harness_tui.sandbox.base import BaseSandbox

# A project's own `diff` attribute wins over ours.
_OWN_DIFF = r"[[:space:]]!?diff(=|[[:space:]]|$)"
_FIND_OWN_DIFF = (
    f"git grep -qE --untracked '{_OWN_DIFF}' -- ':(top,glob)**/.gitattributes'"
    f" || grep -qsE '{_OWN_DIFF}' \"$(git rev-parse --git-path info/attributes)\""
)
_EVER_ADDED = "git log --all --reflog --root --format= --name-only -z --no-renames --no-relative --diff-filter=A"


def with_attributes(command: str, attributes: str) -> str:
    """Gives git these attributes in an unconfined command. Adds no line, so the shell's errors number correctly."""
    if not attributes:
        return command
    own = '"$(git config --path core.attributesFile || echo "${XDG_CONFIG_HOME:-$HOME/.config}/git/attributes")"'
    text = shlex.quote(attributes.replace("\\", "\\\\").replace("\n", "\\n"))
    setting = add_setting("core.attributesFile", '"$_a"')
    return (
        "_a=$(mktemp) && trap 'rm -f \"$_a\"' EXIT && "
        f"{{ cat {own} 2>/dev/null; printf '\\n%b' {text}; }} > \"$_a\" || exit 126; {setting}; {command}"
    )


@dataclass
class HiddenHistory:
    """The history of the repository around a folder. Paths start from the workspace, or are absolute."""

    _sandbox: BaseSandbox
    _rules: FileRules
    _folder: str
    _is_lent: Callable[[str], bool]
    root: str = ""  # From the workspace. Empty if there is no repository.

    async def exposed_by(self, read: GitRead) -> list[str]:
        names = "".join(f"{name}\n{_commit_of(name)}\n" for name in read.objects)
        types = f"printf %s {shlex.quote(names)} | git cat-file --batch-check='%(objecttype)'" if names else ":"
        own_diff = _FIND_OWN_DIFF if read.prints_diffs else "false"
        output = await self._run(f"git rev-parse --show-cdup || exit 0; {types}; {own_diff}; echo $?")
        if output is None:
            return [UNCHECKED]
        if not output:
            return []
        up, *kinds, status = output.splitlines()
        self.root = posixpath.normpath(posixpath.join(self._folder, up))
        named, reaches_all = [self._path(self._folder, file) for file in read.files], read.reaches_all
        for name, kind, owner in zip(read.objects, kinds[::2], kinds[1::2], strict=False):
            if kind in ("blob", "tree") and ":" in name and owner == "commit":
                path = name.rpartition(":")[2]
                path = self._path(self._folder if path.startswith(("./", "../")) else self.root, path)
                named.append(path if kind == "blob" else f"{path}/")
            else:
                reaches_all |= kind == "blob"
        if found := await self._hidden(named):
            return found
        if reaches_all:
            return await self._ever_hidden()
        return await self._in_diffs(read) if read.ignores_attributes or status == "0" else []

    async def _in_diffs(self, read: GitRead) -> list[str]:
        output = None
        # Listing the diff's files may run a program, and this runs unconfined.
        if read.listing and not await git_status.program_setting(self._sandbox, self._folder):
            output = await self._run(shlex.join(["git", *read.listing]) + " || [ $? = 1 ]")
        names = _names_in(output or "")
        names |= {name.partition(":")[2] for name in names if read.listing[:1] == ("grep",)}
        found = await (self._ever_hidden() if output is None else self._hidden(self._from_root(names)))
        if read.ignores_attributes or not found or UNCHECKED in found:
            return found
        asking = shlex.join(["git", "check-attr", "-z", "diff", "--", *map(self._sandbox.absolute, found[:500])])
        output = await self._run(with_attributes(asking, git_attributes.for_hidden(self._rules, [self.root])))
        states = (output or "").split("\0")[2::3]
        return [path for index, path in enumerate(found) if states[index : index + 1] != ["unset"]]

    async def _ever_hidden(self) -> list[str]:
        output = await self._run(f"{_EVER_ADDED} && git ls-files -z --full-name :/")
        return await self._hidden(self._from_root(_names_in(output or ""))) or ([UNCHECKED] if output is None else [])

    async def _hidden(self, paths: list[str]) -> list[str]:
        # Settings that hold no login now may once have held one. A certificate is assumed never to have held a key.
        settings = [path for path in paths if is_secret(path) and not path.endswith(".pem")]
        found = (await hidden_among(self._sandbox, self._rules, paths)).union(settings)
        return sorted(path for path in found if self._rules.hiding.covering(path) or not self._is_lent(path))

    def _from_root(self, names: Iterable[str]) -> list[str]:
        return [self._path(self.root, name) for name in names if name]

    def _path(self, folder: str, name: str) -> str:
        full = posixpath.normpath(posixpath.join(self._sandbox.working_directory, folder, name))
        return self._sandbox.relative(full) or full

    async def _run(self, script: str) -> str | None:
        """None if the script fails. A folder that the command has yet to make holds no history."""
        script = f"cd {shlex.quote(posixpath.join('.', self._folder))} || exit 0; {script}"
        with contextlib.suppress(GitError):
            return os.fsdecode(await SandboxGit(".", self._sandbox).script(script, compares_files=False))
        return None


def _names_in(output: str) -> set[str]:
    return {name.strip("\n") for name in output.split("\0")}


def _commit_of(name: str) -> str:
    """A path after anything but a commit does not start from the root. A bare `:path` is in the index."""
    revision = name.rpartition(":")[0]
    return "HEAD" if name.startswith(":") else f"{revision}^{{commit}}"
