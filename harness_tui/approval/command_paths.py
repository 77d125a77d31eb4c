"""Finds out from the sandbox where the paths of a command line lead. Each path is looked up once."""

import contextlib
import posixpath
import re
from collections.abc import AsyncIterator, Iterator, Sequence

from harness_tui.approval import hidden_paths, read_rules
from harness_tui.confinement.hidden.masks import Mask
from harness_tui.confinement.limits import ConfinementError
from harness_tui.git import status as git_status
from harness_tui.policy import package_managers
from harness_tui.policy.command_line import CommandLine, any_command
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.intents import CommandPaths, ReadRule, RunCommand
from harness_tui.policy.paths import Place, inside, is_secret
from harness_tui.policy.shell import tables
from harness_tui.policy.shell.parser import join
from harness_tui.policy.shell.words import Word
from harness_tui.policy.shell.written_files import PredictedWrite, destination
from harness_tui.project import virtualenv
from harness_tui.project.secrets import plain_among
from harness_tui.sandbox.base import BaseSandbox

_ENDLESS = ("/dev/zero", "/dev/random", "/dev/urandom")
_CHANGES_ENVIRONMENT = re.compile(package_managers.any_of("changes_environment"))
_MAX_REMOTE_LOOKS = 20


class Resolver:
    def __init__(self, sandbox: BaseSandbox) -> None:
        self.sandbox = sandbox
        self._expanded: dict[str, list[str]] = {"": []}
        self._places: dict[str, Place] = {}

    async def names(self, words: Sequence[Word]) -> list[str]:
        """Expands the words as the shell would."""
        names = []
        for word in (word for word in words if not word.unknown):
            if word.pattern not in self._expanded:
                self._expanded[word.pattern] = await self.sandbox.expand(word.pattern)
            names += self._expanded[word.pattern] or [word.text]
        return [name for name in names if name not in tables.DEVICES]

    async def locate(self, names: Sequence[str]) -> list[Place]:
        new = list(set(names) - self._places.keys())
        self._places |= {place.named: place for place in await self.sandbox.locate(new)}
        return [self._places[name] for name in names]

    async def paths(self, words: Sequence[Word]) -> list[str]:
        return [place.path for place in await self.locate(await self.names(words))]


async def inspect_command(resolver: Resolver, text: str, file_rules: FileRules) -> RunCommand:
    sandbox, line = resolver.sandbox, CommandLine(text)
    if "\0" in text:
        return RunCommand(line)
    moved = [word for write in line.writes if write.action == "move" for word in write.sources]
    reads = await resolver.names([*line.reads, *(word for write in line.writes for word in write.sources)])
    reads += [place.named for place in await resolver.locate(await resolver.names(line.looks)) if not place.relative]
    writes = await resolver.names([*(write.target for write in line.writes), *moved])
    places = await resolver.locate(reads + writes)
    links = await resolver.locate((await sandbox.listing()).links) if line.follows_links else []
    settings = [await git_status.program_setting(sandbox, folder) for folder in sorted(line.git_folders)]
    fetches = [await git_status.fetch_concern(sandbox, *fetch) for fetch in sorted(line.fetches)]
    reached, changed = await _Reach(resolver, file_rules).of(line) if file_rules else ([], [])
    found = CommandPaths(
        places[: len(reads)],
        places[len(reads) :],
        reached,
        changed,
        plain=await plain_among(sandbox, {place.relative for place in places if place.relative}),
        git_program=next(filter(None, settings), ""),
        fetch_concern=next(filter(None, fetches), ""),
        stray_link=next((link.named for link in links if _is_stray(link, file_rules.hiding)), ""),
    )
    found = found._replace(read_rules=await _read_rules(sandbox, found.reads, file_rules))
    exposure = await hidden_paths.through_git(sandbox, line, file_rules)
    if (can := sandbox.abilities).confines:
        masks = await _masks_met_by_git(sandbox, line)
        found = await _with_confinement(sandbox, line, found)
        found = found._replace(pull_need=await _pull_need(resolver, line))
        found = found._replace(masked_change=await _staged_change(resolver, line, masks) if can.namespaces else "")
        # Git cannot open closed masks, so it could not do its work confined.
        exposure = exposure._replace(paths=[*exposure.paths, *(p for p in masks if masks[p].kind == "closed")])
    offline = not can.namespaces
    return RunCommand(line, found, file_rules, can.confines, sealed=can.sealed, offline=offline, exposure=exposure)


async def _read_rules(sandbox: BaseSandbox, reads: Sequence[Place], rules: FileRules) -> dict[Place, ReadRule]:
    """A rule does not count for a path that a confined command would not find."""
    outside = list(dict.fromkeys(place for place in reads if place.relative is None))
    offers = sandbox.abilities.local or len(outside) <= _MAX_REMOTE_LOOKS
    found = {place: await read_rules.look_up(sandbox, place, rules) for place in outside if offers}
    if sandbox.abilities.confines and (allowed := [place for place in found if found[place].allows]):
        with contextlib.suppress(ConfinementError):  # The run meets the same error, and then asks.
            shown = (await sandbox.confinement().hidden()).outside
            found |= {place: ReadRule() for place in allowed if not any(inside(top, place.real) for top in shown)}
    return found


async def _changes_environment(sandbox: BaseSandbox, line: CommandLine) -> str:
    """Asking at once takes one approval, where trying it confined would take one for the registry too."""
    for command in line.script.commands:
        if found := _CHANGES_ENVIRONMENT.match(" ".join(word.text for word in command.words)):
            own = [join(folder, name) for folder in filter(None, command.folders) for name in virtualenv.FOLDERS]
            has_own = re.search("venv|activate", line.text) or await sandbox.stats(own)
            if not (has_own and virtualenv.is_used_by(command.name)):
                return found[0]
    return ""


async def _pull_need(resolver: Resolver, line: CommandLine) -> str:
    for folder in sorted(line.pulls):
        up = await git_status.way_to_top(resolver.sandbox, folder)
        if (await resolver.locate([join(folder, up or ".")]))[0].relative is None:
            return "git may also change files outside the workspace, where undo does not reach"
        if await git_status.uses_lfs(resolver.sandbox, folder):
            return "Git LFS downloads files as git merges, which may need your login"
    return ""


def _is_stray(link: Place, denied: FileRules) -> bool:
    if link.relative is None or is_secret(link.relative):
        return True
    return bool(denied.strictest([link.relative, f"{link.relative}/"]) or denied.starts_in(link.real))


async def _with_confinement(sandbox: BaseSandbox, line: CommandLine, found: CommandPaths) -> CommandPaths:
    """Adds what matters only if the command is to run confined."""
    confinement, commands, within = sandbox.confinement(), line.script.commands, set()
    replaced = {write.target.text for write in line.writes if write.action in ("write", "folder", "copy")}
    sources = (word.text for write in line.writes if write.action == "link" for word in write.sources)
    linked = {name for name in sources if name.startswith("../")}  # A link's target starts from its own folder.
    strays = tuple(f"{folder}/" for folder in _stray_folders(line))
    for place in (place for place in (*found.reads, *found.writes) if place.relative is None):
        is_toolchain = place not in found.writes and confinement.is_toolchain(place.real)
        # The line does not show that these are reached, and confinement blocks them if they are.
        is_unsure = f"{place.named}/".startswith(strays) or (place.named in linked and place not in found.writes)
        is_scratch = confinement.scratch.is_meant_by(place.named, replaces=place.named in replaced)
        is_at_own_path = not confinement.support.namespaces and inside(confinement.scratch.folder, place.real)
        if (
            is_toolchain
            or (place not in found.writes and place.real in _ENDLESS)
            or is_unsure
            or is_scratch
            or is_at_own_path
        ):
            within.add(place)
    signed = (setting for setting, pattern in tables.SIGNED_BY.items() if any_command(commands, pattern))
    signs = any([await git_status.signs(sandbox, setting) for setting in signed])
    return found._replace(
        within_limits=within, signs=signs, changes_environment=await _changes_environment(sandbox, line)
    )


async def _masks_met_by_git(sandbox: BaseSandbox, line: CommandLine) -> dict[str, Mask]:
    if any_command(line.script.commands, tables.READS_WORK_TREE):
        with contextlib.suppress(ConfinementError):  # The run meets the same error, and then asks.
            return (await sandbox.confinement().hidden()).masks
    return {}


async def _staged_change(resolver: Resolver, line: CommandLine, masks: dict[str, Mask]) -> str:
    changed, commands = [path for path, mask in masks.items() if mask.kind == "changed"], line.script.commands
    if changed and not any_command(commands, tables.STAGES_ALL):
        named = await resolver.paths(line.mentions) if any_command(commands, tables.STAGES_NAMED) else []
        changed = [path for path in changed if any(inside(folder, path) for folder in named)]
    return next(iter(changed), "")


def _stray_folders(line: CommandLine) -> Iterator[str]:
    """Folders above the workspace that a `cd` reaches only if an earlier `cd` failed, as in `cd a; cd ..`."""
    for command in (command for command in line.script.commands if command.name == "cd"):
        folders = [join(folder, command.words[-1].text) for folder in command.folders if folder is not None]
        above = [folder for folder in folders if posixpath.normpath(folder).partition("/")[0] == ".."]
        yield from above if len(above) < len(folders) else ()


async def _kind(sandbox: BaseSandbox, path: str) -> str:
    with contextlib.suppress(OSError):
        if found := await sandbox.stat(path):
            return found.kind
    return ""


class _Reach:
    """Finds the paths that a command line visibly reaches, as far as the file rules care."""

    def __init__(self, resolver: Resolver, file_rules: FileRules) -> None:
        self._resolver = resolver
        self._sandbox = resolver.sandbox
        self._rules = file_rules

    async def of(self, line: CommandLine) -> tuple[list[str], list[str]]:
        """The paths that the line reads or names, and the paths that it changes."""
        paths = await self._resolver.paths([*line.reads, *line.looks])
        for path in dict.fromkeys([*paths, *await self._resolver.paths(line.mentions)]):
            if self._rules.covering(f"{path}/") and (kind := await _kind(self._sandbox, path)):
                paths.append(f"{path}/" if kind == "folder" else path)
        changed: list[str] = []
        for write in line.writes:
            async for path, is_changed in self._touched(write):
                (changed if is_changed else paths).append(path)
        return paths, changed

    async def _held(self, path: str) -> list[str]:
        """What is in a folder, as paths from there. A folder outside the workspace is not looked through."""
        if await _kind(self._sandbox, path) != "folder":
            return []
        if path.startswith("/"):
            return [f"{below}/" for below in self._rules.starts_in(path)]
        listing = await self._sandbox.listing("" if path == "." else path, whole=True)
        return [file.removeprefix(f"{path}/") for file in listing.files]

    async def _touched(self, write: PredictedWrite) -> AsyncIterator[tuple[str, bool]]:
        """Each path, and whether it is changed."""
        for target in await self._resolver.paths([write.target]):
            yield target, True
            for below in await self._held(target) if write.action in ("delete", "edit") else ():
                yield _below(target, below), True
            into = bool(write.sources) and await _kind(self._sandbox, target) == "folder"
            names = await self._resolver.names(write.sources)
            for name, source in zip(names, await self._resolver.paths([*map(Word, names)]), strict=True):
                held = await self._held(source) if write.action != "link" else []
                for top, is_changed in ((source, write.action == "move"), (destination(name, target, into), True)):
                    yield top, is_changed
                    for below in held:
                        yield _below(top, below), is_changed


def _below(folder: str, path: str) -> str:
    return path if folder == "." else posixpath.join(folder, path)
