"""Finds the hidden files that a command line would show, where no mask covers them."""

import os
import posixpath
import shlex

from harness_tui.approval.hidden_history import HiddenHistory
from harness_tui.policy import git_attributes, paths
from harness_tui.policy import rules as rulebook
from harness_tui.policy.command_line import CommandLine
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.intents import UNCHECKED, Exposure, RunCommand
from harness_tui.policy.shell import tables
from harness_tui.policy.shell.git_reads import GitRead, git_read
from harness_tui.policy.shell.parser import join
from harness_tui.policy.shell.searches import FolderSearch, searches
from harness_tui.policy.shell.words import Word
from harness_tui.policy.shell.written_files import located
from harness_tui.project.secrets import hidden_among
from harness_tui.protocol.data import Mode
from harness_tui.sandbox.base import BaseSandbox

_MAX_GIT_COMMANDS = 50


async def if_unconfined(sandbox: BaseSandbox, intent: RunCommand, mode: Mode) -> RunCommand:
    """Adds the hidden files that masks would have covered. This walks each folder that the command searches."""
    exposure, rules = intent.exposure, intent.file_rules
    exposed, searched, hidden = list(exposure.paths), searches(intent.line.script.commands), dict[str, str]()
    if mode == "auto" and intent.sealed and intent.line.objections and rules.hiding:
        # Any program can read a denied file in the copy. Secret files were not uploaded.
        exposed += (await _hidden_below(sandbox, FolderSearch(".", Word(".")), rules)).values()
    for search in dict.fromkeys(searched.found):
        hidden |= await _hidden_below(sandbox, search, rules)
    if not searched.are_labelled or intent.background or UNCHECKED in hidden:
        exposed, hidden = exposed + sorted(hidden.values()), {}
    return intent._replace(exposure=exposure._replace(paths=exposed, filtered=hidden))


async def through_git(sandbox: BaseSandbox, line: CommandLine, file_rules: FileRules) -> Exposure:
    reads: dict[tuple[str, GitRead], None] = {}
    for command in line.script.commands:
        fed = [Word("", unknown=True)] if command.name == "xargs" else []
        for words in rulebook.nested(command):
            # The same command comes a second time, without git's own flags.
            if posixpath.basename(words[0].text) == "git":
                if read := git_read([*words, *fed]):
                    reads |= {(join(folder, read.folder), read): None for folder in filter(None, command.folders)}
                break
    exposed, roots = [UNCHECKED] if len(reads) > _MAX_GIT_COMMANDS else [], set()
    for folder, read in list(reads)[:_MAX_GIT_COMMANDS]:
        (place,) = await sandbox.locate([folder])
        history = HiddenHistory(sandbox, file_rules, place.path, lambda _: False)
        exposed += await history.exposed_by(read)
        roots.add(history.root or ".")
    # A patch that is saved must be whole.
    saves = any(word.text not in tables.DEVICES for command in line.script.commands for word, _ in command.outputs)
    attributes = git_attributes.for_hidden(file_rules, sorted(roots)) if reads and not saves else ""
    return Exposure(exposed, attributes=attributes)


async def _hidden_below(sandbox: BaseSandbox, search: FolderSearch, file_rules: FileRules) -> dict[str, str]:
    """Maps each hidden file, as the search would name it, to its path."""
    start, denied, found = located(search.start, search.folder), file_rules.hiding, {}
    names = (await sandbox.expand(start.pattern) if start.pattern else []) or [start.text]
    places = [place for place in await sandbox.locate(names) if not search.start.unknown]
    tests = "" if denied else paths.FIND_SECRETS
    script = "; ".join(f"find -H {shlex.quote(place.real)}/ -type f {tests} -print0; printf '\\0'" for place in places)
    code, output = await sandbox.capture(f"exec 2>/dev/null; {script}")
    if code is None:
        return {UNCHECKED: UNCHECKED}
    files = iter(os.fsdecode(output).split("\0"))
    for place in places:
        written = place.named.removeprefix(f"{search.folder}/") if start.pattern else search.start.text
        for file in iter(files.__next__, ""):
            below = file.removeprefix(place.real).lstrip("/")
            found[posixpath.join(written, below)] = posixpath.normpath(posixpath.join(place.path, below))
    hidden = await hidden_among(sandbox, file_rules, found.values())
    return {name: path for name, path in found.items() if path in hidden}
