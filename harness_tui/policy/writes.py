"""Judges what a command writes: in `auto` each write as it comes, and then all of them at the end."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from harness_tui.policy import paths
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.intents import AcceptChanges
from harness_tui.policy.verdict import Verdict
from harness_tui.text import count, parents, some

MASS_DELETION = 25
RUN = Verdict("run", "undo can take it back")
# None of these names a program, or changes where a push goes.
_PLAIN_SETTING = re.compile(
    r"branch\..*\.(merge|rebase|description|vscode-merge-base)=.*|branch\..*\.remote=[\w.-]+"
    r"|(user\.(name|email)|pull\.(rebase|ff)|init\.defaultbranch|extensions\.objectformat)=.*"
    r"|core\.(repositoryformatversion|filemode|logallrefupdates|symlinks|ignorecase|precomposeunicode|autocrlf)=.*"
    r"|core\.bare=false",
    re.DOTALL,
)
_MADE_BY_INIT = re.compile(r"(^|/)\.git(/hooks(/[\w-]+\.sample)?)?$")
_HARMLESS_WHEN_EMPTY = (".harness", ".husky", ".harness/hooks", ".claude/hooks")


class Written(NamedTuple):
    path: str
    is_new: bool = False
    is_folder: bool = False
    ignored: bool = False


class Ruling(NamedTuple):
    verdict: Verdict
    scope: str = ""  # One approval covers all of a command's writes with the same scope.


def judge_write(written: Written, file_rules: FileRules) -> Ruling:
    path = written.path
    if rule := file_rules.covering(path):
        return Ruling(RUN.restricted(rule, path, "auto"), f"all that the rule `{rule.pattern}` covers")
    if paths.is_protected(path):
        is_from_init = _MADE_BY_INIT.search(path) and written.is_folder != path.endswith(".sample")
        if written.is_new and (is_from_init or (written.is_folder and path.endswith(_HARMLESS_WHEN_EMPTY))):
            return Ruling(RUN)
        top = next(folder for folder in [*parents(path), path] if folder.endswith(".husky") or folder == path)
        return Ruling(Verdict("ask", f"{path} can make code run later"), path if top == path else f"all in {top}/")
    if paths.is_secret(path) and not (written.is_new and written.ignored) and not paths.in_git_folder(path):
        return Ruling(Verdict("ask", f"{path} may hold secrets"), path)
    return Ruling(RUN)


def judge_git_settings(path: str, before: Iterable[str], after: Iterable[str]) -> Ruling:
    """Each setting is `key=value`."""
    old, new = set(before), set(after)
    changes = [f"sets {item}" for item in sorted(new - old) if not _PLAIN_SETTING.fullmatch(item)]
    gone = {item.partition("=")[0] for item in old - new if not _PLAIN_SETTING.fullmatch(item)}
    changes += [f"unsets {key}" for key in sorted(gone - {item.partition("=")[0] for item in new - old})]
    if not changes:
        return Ruling(RUN)
    reason = f"in {path} it {some(changes, 8)}, which can make code run later"
    return Ruling(Verdict("ask", reason), reason)


def judge_changes(intent: AcceptChanges) -> Verdict:
    if intent.restricted:
        rule, path = intent.restricted
        return Verdict("ask", f"it changed {path}, which the {rule.effect} rule `{rule.pattern}` covers")
    if intent.concern:
        return Verdict("ask", intent.concern)
    if intent.damages_git:
        return Verdict("ask", "it deleted or overwrote parts of git's own store")
    if intent.deleted >= MASS_DELETION:
        return Verdict("ask", f"it deletes {count(intent.deleted, 'file')}")
    return RUN
