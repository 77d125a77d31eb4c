"""Says what a command did in its preview."""

import contextlib
import re
from collections.abc import Container, Sequence

from msgspec.structs import replace

from harness_tui.approval import git_effects
from harness_tui.approval.git_prediction import GitPrediction
from harness_tui.approval.prediction import assess
from harness_tui.files import Change, is_unread, version
from harness_tui.formats import diffs
from harness_tui.git import index_file
from harness_tui.git.command import GitError
from harness_tui.policy import paths
from harness_tui.policy.command_line import CommandLine
from harness_tui.policy.paths import is_cache
from harness_tui.policy.shell import test_runners
from harness_tui.preview.trial_run import TrialRun
from harness_tui.protocol.data import FileChange, GitEffect, Preview
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.sandbox.transactions.conflicts import in_use
from harness_tui.text import bounded, count, some

SLOW_SECONDS = 2
_NOT_STARTED = 126  # From here up, the shell could not start a program, or a signal ended it.
_MAY_DO_MORE = "If it failed for want of the network or your files, the real run may do more."
_BLOCKED = re.compile(
    r"read-only file system|permission denied|not permitted|network is unreachable|could not resolve|name resolution"
    r"|connection refused|could not connect|failed to connect|failed to (?:fetch|download|sign)|command not found"
    r"|no space left|address family not supported"
    r"|\b(?:EROFS|EACCES|EPERM|ENETUNREACH|ENOTFOUND|ECONNREFUSED|EAI_AGAIN)\b",
    re.IGNORECASE,
)


def notable(changes: list[Change]) -> list[Change]:
    """The changes apart from caches, git's new objects, and the index when git has only refreshed its file times."""

    def is_noise(change: Change) -> bool:
        if not paths.in_git_folder(change.path):
            return is_cache(change.path)
        before, after = change.before, change.after
        if change.path.endswith(".git/index") and before and after and before.data and after.data:
            old, new = index_file.entries(before.data), index_file.entries(after.data)
            return old is not None and old == new
        return before is None and ".git/objects/" in change.path and "/info/" not in change.path

    return [change for change in changes if not is_noise(change)]


async def _obstacle(sandbox: BaseSandbox, trial: TrialRun) -> str:
    """Why the preview's changes cannot take the place of a real run."""
    every = [change for change in (*trial.changes, *trial.touched) if not is_cache(change.path)]
    if not trial.can_apply:
        return "the copy that they were made in differs from the workspace"
    if busy := sorted(await in_use(sandbox, every)):
        return f"another program has {some(busy)} open, and its later writes would be lost"
    if clashes := [change.path for change in every if change.conflict]:
        return f"someone else changed {some(clashes)} while the command ran"
    return ""


def _shortfall(trial: TrialRun) -> str:
    """Why the run may not be like a real run. A failure counts only if confinement seems to have caused it."""
    code = trial.exit_code or 0
    if trial.gaps:
        return "; ".join([trial.stopped or f"exit {code}", *trial.gaps[:3]])
    if code and (sign := _BLOCKED.search(trial.output.text())):
        return f"exit {code}, after “{sign[0]}”"
    return trial.stopped or (f"exit {code}" if code >= _NOT_STARTED else "")


async def report(
    sandbox: BaseSandbox,
    trial: TrialRun,
    changes: list[Change],
    predicted: Preview,
    unseen: str,
    line: CommandLine,
    predicted_git: GitPrediction,
) -> Preview:
    """`unseen` says what the preview could not have shown. An incomplete preview also shows the prediction."""
    in_git = []
    with contextlib.suppress(GitError, OSError):  # Git's files are then shown like any others.
        in_git = await git_effects.of_preview(sandbox, trial.changes, trial.scratch)
    if in_git:
        changes = [change for change in changes if not git_effects.is_bookkeeping(change.path)]
    stored = {file.path for effect in in_git for file in effect.files if file.mark == "A"}
    rows, warnings = await assess(sandbox, changes, stored)
    if blocked := await _obstacle(sandbox, trial):
        warnings.append(f"These changes cannot be applied as they are, since {blocked}.")
    short, listed, ending = _shortfall(trial), {row.path for row in rows}, f"exit {trial.exit_code}"
    history = in_git or (predicted_git.history if short or unseen or trial.exit_code else [])
    effects = git_effects.in_order([*(_without_diffs(effect, listed) for effect in predicted_git.beyond), *history])
    output, tally = bounded(trial.output.text().rstrip(), 8000), diffs.tally(changes)
    shown = Preview("complete", rows, "", tuple(warnings), output, not blocked, effects)
    if short or unseen:
        summary = f"Offline preview INCOMPLETE: {short or ending}" + (f" · so far {tally}" if tally else "")
        can_apply = bool(changes or in_git) and not trial.stopped and not blocked
        warning = f"The real run may do more{f': {unseen}' if unseen else ' than this'}."
        shown = replace(shown, state="incomplete", summary=summary, can_apply=can_apply)
        return _with_prediction(shown, predicted, warning)
    caches = sum(is_cache(change.path) and not change.is_folder for change in trial.changes)
    aside = f", apart from {count(caches, 'cache file')}" if caches else ""
    changed = tally or ("no file changes" if in_git else "no changes in the workspace")
    spares = round(trial.seconds) if trial.seconds >= SLOW_SECONDS and not blocked else 0
    shown = replace(shown, summary=f"Offline preview: {ending} · {changed}{aside}", spares=spares)
    if not trial.exit_code:
        return shown
    shown = replace(shown, state="failed")
    return shown if _only_checks(line) else _with_prediction(shown, predicted, _MAY_DO_MORE)


def _only_checks(line: CommandLine) -> bool:
    commands = [objection.command for objection in line.objections]
    return all(
        command and (test_runners.is_known_runner(command) or test_runners.only_activates(command))
        for command in commands
    )


def _without_diffs(effect: GitEffect, listed: Container[str]) -> GitEffect:
    """Drops the effect's diffs of files that have a row of their own."""
    named = [file.path for file in effect.files if file.path in listed and effect.loses]
    files = tuple(file for file in effect.files if file.path not in named)
    return replace(effect, lines=(*effect.lines, *git_effects.listed(named)), files=files)


def _with_prediction(shown: Preview, predicted: Preview, warning: str) -> Preview:
    listed = {row.path for row in shown.files}
    rows = (diffs.with_note(row, before="predicted") for row in predicted.files if row.path not in listed)
    warnings = dict.fromkeys((warning, *shown.warnings, *predicted.warnings))
    return replace(shown, files=(*shown.files, *rows), warnings=tuple(warnings))


def differences(previewed: list[Change], made: Sequence[FileChange]) -> list[str]:
    """The paths where a real run departed from its preview."""
    expected = {change.path: version(change.after) for change in previewed if not paths.in_git_folder(change.path)}
    unequal = expected.items() ^ {change.path: change.after for change in made}.items()
    return sorted({path for path, found in unequal if not found or not is_unread(found)})
