"""Runs git. Every call is the same shell script, whether this machine runs it or a sandbox does."""

import base64
import os
import posixpath
import shlex
import signal
import subprocess
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal, Protocol

from harness_tui.errors import HarnessError, explain
from harness_tui.git import environment
from harness_tui.text import clean_output

_LOCAL_SECONDS = 120
# These subcommands never pass a file through a filter, so they are spared the search for filters to turn off.
_WITHOUT_FILTERS = {
    *("branch", "check-attr", "config", "diff-tree", "for-each-ref", "ls-tree", "merge-base", "read-tree", "remote"),
    *("rev-list", "rev-parse", "show-ref", "symbolic-ref", "update-ref", "var"),
}
_ELSEWHERE = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
# A sandbox gives both streams as one, so what git said comes last, after a NUL, and only if it failed.
_REPORTING = """{{ _said=$( {{ {script}
}} 2>&1 >&3 ); }} 3>&1 || {{ _code=$?; printf '\\0%s' "$_said"; exit $_code; }}"""


class GitError(HarnessError):
    pass


class GitTimeoutError(GitError):
    pass


class CommandRunner(Protocol):
    async def capture(self, command: str) -> tuple[int | None, bytes]: ...


@dataclass(frozen=True)
class _Invocation:
    folder: str
    _: KW_ONLY
    env: Mapping[str, str] = field(default_factory=dict)
    runs: Literal["no programs", "filters", "all programs"] = "no programs"  # Of the repository's own.

    def wrapped(self, script: str, compares_files: bool) -> str:
        """Git runs a filter only to compare or copy the files of the work tree."""
        steps = [f"cd {shlex.quote(posixpath.join('.', self.folder))} || exit"]
        steps += [f"export {name}={shlex.quote(value)}" for name, value in self.env.items()]
        if self.runs != "all programs":
            steps.append(environment.SAFE)
        if self.runs == "no programs" and compares_files:
            steps.append(environment.DISABLE_FILTERS)
        return _REPORTING.format(script="\n".join([*steps, script]))


def _output(code: int | None, printed: bytes) -> bytes:
    if code is None:
        raise GitTimeoutError("git took too long. Try again, or open a smaller folder.")
    if code:
        said = clean_output(printed.rpartition(b"\0")[2].decode(errors="replace")).strip().removeprefix("fatal: ")
        raise GitError(f"git says: {said[:400].partition(' (or any')[0].rstrip('.') or f'exit {code}'}.")
    return printed


class LocalGit(_Invocation):
    """Git in the repository around a folder of this machine. Paths are taken literally. The methods block."""

    def script(self, script: str, *arguments: str, compares_files: bool = True, stdin: bytes = b"") -> bytes:
        argv = ["/bin/sh", "-c", self.wrapped(script, compares_files), "sh", *arguments]
        env = {name: value for name, value in os.environ.items() if name not in _ELSEWHERE}
        env |= {"GIT_LITERAL_PATHSPECS": "1", "CDPATH": ""}
        try:
            git = subprocess.Popen(argv, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)
        except OSError as error:
            raise GitError(f"git could not run: {explain(error)}.") from error
        with git:
            try:
                printed = git.communicate(stdin, _LOCAL_SECONDS)[0]
            except subprocess.TimeoutExpired:
                os.killpg(git.pid, signal.SIGTERM)  # This lets git remove its locks.
                return _output(None, b"")
        return _output(git.returncode, printed)

    def run(self, *arguments: str, stdin: str = "") -> str:
        compares = arguments[0] not in _WITHOUT_FILTERS
        return os.fsdecode(self.script('git "$@"', *arguments, compares_files=compares, stdin=os.fsencode(stdin)))

    def line(self, *arguments: str) -> str:
        return self.run(*arguments).strip()

    def paths(self, *arguments: str, stdin: str = "") -> list[str]:
        """The paths that a subcommand prints when given `-z`."""
        return [path.rstrip("/") for path in self.run(*arguments, stdin=stdin).split("\0") if path]


@dataclass(frozen=True)
class SandboxGit(_Invocation):
    """Git in a folder of a sandbox's workspace."""

    shell: CommandRunner

    async def script(self, script: str, compares_files: bool = True) -> bytes:
        return _output(*await self.shell.capture(self.wrapped(script, compares_files)))

    async def ask_script(self, script: str, compares_files: bool = True) -> str:
        """Empty if the script fails."""
        try:
            return os.fsdecode(await self.script(script, compares_files)).removesuffix("\n")
        except GitTimeoutError:
            raise
        except GitError:
            return ""

    async def ask(self, *arguments: str) -> str:
        return await self.ask_script(shlex.join(["git", *arguments]), arguments[0] not in _WITHOUT_FILTERS)


def printing(data: bytes) -> str:
    """A shell command that prints these bytes, since a sandbox gives a script no input."""
    return f"printf %s '{base64.b64encode(data).decode()}' | base64 -d"
