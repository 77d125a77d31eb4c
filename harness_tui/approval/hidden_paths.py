"""Finds the hidden files that a command line would show, where no mask can keep them from it."""

import contextlib
import os
import posixpath
import shlex

from harness_tui.approval.hidden_history import History
from harness_tui.confinement.spec import ConfinementError
from harness_tui.policy import git_attributes, paths, tables
from harness_tui.policy import rules as rulebook
from harness_tui.policy.command_line import CommandLine, any_command
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.git_reads import GitRead, git_read
from harness_tui.policy.intents import Exposure
from harness_tui.policy.predict import located
from harness_tui.policy.searches import Search, searches
from harness_tui.policy.shell import join
from harness_tui.policy.words import Word
from harness_tui.sandbox.base import Backend
from harness_tui.sandbox.remote.scripts import SECRET_NAMES
from harness_tui.workspace.secrets import plain_among

_UNCHECKED = "a file that could not be found in time"
_MAX_GIT_COMMANDS = 50


async def exposure(backend: Backend, line: CommandLine, file_rules: FileRules) -> Exposure:
    found = await _through_git(backend, line, file_rules)
    can, is_reading = backend.abilities, not line.objections or line.is_inquiry
    if can.sealed and line.objections and file_rules.hiding:
        everything = await _hidden_below(backend, Search(".", Word(".")), file_rules)
        found = found._replace(in_copy=next(filter(file_rules.hiding.covering, everything.values()), ""))
    if can.confines and any_command(line.script.commands, tables.READS_WORK_TREE):
        with contextlib.suppress(ConfinementError):  # The run meets that too, and then asks.
            masks = (await backend.confined().hidden()).masks
            found = found._replace(in_any_case=[*found.in_any_case, *(p for p in masks if masks[p].kind == "closed")])
    if can.confines and is_reading:
        return found
    searched, hidden = searches(line.script.commands), dict[str, str]()
    for search in dict.fromkeys(searched.found):
        hidden |= await _hidden_below(backend, search, file_rules)
    if searched.are_labelled and _UNCHECKED not in hidden:
        return found._replace(filtered=hidden)
    return found._replace(unless_confined=sorted(hidden.values()))


async def _through_git(backend: Backend, line: CommandLine, file_rules: FileRules) -> Exposure:
    reads: dict[tuple[str, GitRead], None] = {}
    for command in line.script.commands:
        fed = [Word("", unknown=True)] if command.name == "xargs" else []
        for words in rulebook.nested(command):
            # The same command comes a second time, without git's own flags.
            if posixpath.basename(words[0].text) == "git":
                if read := git_read([*words, *fed]):
                    reads |= {(join(folder, read.folder), read): None for folder in filter(None, command.folders)}
                break
    exposed, roots = [_UNCHECKED] if len(reads) > _MAX_GIT_COMMANDS else [], set()
    for folder, read in list(reads)[:_MAX_GIT_COMMANDS]:
        (place,) = await backend.locate([folder])
        history = History(backend, file_rules, place.path, lambda _: False)
        exposed += await history.exposed_by(read)
        roots.add(history.root or ".")
    return Exposure(exposed, attributes=git_attributes.for_hidden(file_rules, sorted(roots)) if reads else "")


async def _hidden_below(backend: Backend, search: Search, file_rules: FileRules) -> dict[str, str]:
    """Each as the search would name it, with its path."""
    start, denied, found = located(search.start, search.folder), file_rules.hiding, {}
    names = (await backend.expand(start.pattern) if start.pattern else []) or [start.text]
    places = [place for place in await backend.locate(names) if not search.start.unknown]
    tests = "" if denied else SECRET_NAMES
    script = "; ".join(f"find -H {shlex.quote(place.real)}/ -type f {tests} -print0; printf '\\0'" for place in places)
    code, output = await backend.capture(f"exec 2>/dev/null; {script}")
    if code is None:
        return {_UNCHECKED: _UNCHECKED}
    files = iter(os.fsdecode(output).split("\0"))
    for place in places:
        written = place.named.removeprefix(f"{search.folder}/") if start.pattern else search.start.text
        for file in iter(files.__next__, ""):
            below = file.removeprefix(place.real).lstrip("/")
            path = posixpath.normpath(posixpath.join(place.path, below))
            if paths.is_secret(path) or denied.covering(path):
                found[posixpath.join(written, below)] = path
    plain = await plain_among(backend, found.values())
    return {name: path for name, path in found.items() if path not in plain or denied.covering(path)}
