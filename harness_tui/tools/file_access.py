"""What the file tools share: finding the real path, the instructions that apply there, and applying a change."""

import contextlib
import posixpath
import unicodedata
from collections.abc import Sequence

from harness_tui.approval import read_rules
from harness_tui.command_output import MAX_RESULT
from harness_tui.errors import HarnessError, ToolError, explain
from harness_tui.files import Change, digest
from harness_tui.journal.journal import Journal
from harness_tui.policy import paths
from harness_tui.policy.intents import ReadRule, UseFile
from harness_tui.policy.paths import Place
from harness_tui.project import unused_setup
from harness_tui.project.instructions import library
from harness_tui.project.instructions.library import Library
from harness_tui.project.secrets import plain_among
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import clean_output, one_line, parents, split_lines, unescaped
from harness_tui.tools.base import Call
from harness_tui.workspace.workspace import Workspace

_MAX_PRINTED = 50


class FileAccess:
    """What one call of a file tool needs."""

    def __init__(self, call: Call, workspace: Workspace, journal: Journal, instructions: Library) -> None:
        self.sandbox = workspace.sandbox
        self.seen = journal.conversation.seen  # The digest of each file as the model last knew it.
        self._call, self._workspace, self._journal, self._library = call, workspace, journal, instructions

    async def locate(self, named: str, writes: bool, follow: bool = True, replaces: bool = False) -> UseFile:
        sandbox = self.sandbox
        if "\\" in named and not await sandbox.stat(named) and await sandbox.stat(unescaped(named)):
            named = unescaped(named)
        is_confined = self._journal.choice.mode == "auto" and sandbox.abilities.confines
        confinement = sandbox.confinement() if is_confined else None
        if confinement and confinement.scratch.is_meant_by(named, replaces):
            named = confinement.scratch.real(named)
        folder, name = (named, "") if follow else posixpath.split(named.rstrip("/"))
        (real,) = await sandbox.resolve([folder or "."])
        real = posixpath.normpath(posixpath.join(real, name))
        relative = sandbox.relative(real)
        place = Place(named, real, relative and await sandbox.spelled(relative))
        is_plain = False
        if paths.is_secret(place.path):
            await self._workspace.secrets.learn([place.path])
            is_plain = bool(await plain_among(sandbox, [place.path]))
        within_limits = False
        if confinement and relative is None:
            is_scratch = bool(paths.inside(confinement.scratch.folder, real))
            within_limits = is_scratch or (not writes and confinement.is_toolchain(real))
        rules = await self._workspace.file_rules()
        read_rule = ReadRule() if writes else await read_rules.look_up(sandbox, place, rules)
        return UseFile(place, writes, rules, within_limits, is_plain, read_rule)

    def as_named(self, intent: UseFile, text: str) -> str:
        """Rewrites the paths of scratch files to lie under /tmp, which is where the model's commands find them."""
        return self.sandbox.confinement().scratch.as_named(text) if intent.within_limits else text

    async def nearby_instructions(self, path: str) -> str:
        """The instructions of the folders above a file, and the rules for such files, unless the model has them."""
        if self._call.caller != "model" or path.startswith("/"):
            return ""
        given = self._journal.conversation.instructed
        above = filter(lambda folder: self.sandbox.relative(self.sandbox.absolute(folder)), parents(path))
        folders = [folder for folder in above if folder not in given and not self.sandbox.ignored(folder, True)]
        rules = [rule for rule in self._library.scoped if rule.path not in given and rule.applies_to(path)]
        given.update(folders, (rule.path for rule in rules))
        found = [rule.text for rule in rules]
        if folders:
            try:
                nearby = await library.below(await self._workspace.project_files(), folders)
                found.append(nearby.instructions)
                unused_setup.name_once(nearby.accounts, self._workspace.project, self._journal)
            except (HarnessError, OSError) as error:  # The call itself has succeeded.
                self._journal.note(f"The instructions in {folders[-1]} could not be read: {explain(error)}", "warning")
        return "".join(f"\n\n{text}" for text in found if text)

    def is_read_whole(self, version: tuple[str, str], first: int, next_line: int) -> bool:
        """Notes that these lines of a file were shown, and says whether the model has now read all of it."""
        return self._call.caller == "model" and self._journal.conversation.read_on(version, first, next_line)

    async def apply(self, title: str, changes: Sequence[Change], is_unseen: bool = False) -> None:
        self._call.begin()
        await self._workspace.changes.apply(title, changes, by_tool=True, is_unseen=is_unseen)


async def printed_whole(sandbox: BaseSandbox, named: Sequence[Place], output: str) -> tuple[tuple[str, str], ...]:
    """The named files whose every line is in a command's output, each with its digest."""
    found = []
    with contextlib.suppress(HarnessError, OSError):  # The call itself has succeeded.
        stats = await sandbox.stats([place.path for place in named[:_MAX_PRINTED]])
        small = [path for path, stat in stats.items() if stat.kind == "file" and stat.size <= MAX_RESULT]
        async for batch in sandbox.read_many(small):
            for path, data in batch.items():
                if all(line in output for line in split_lines(clean_output(data.decode(errors="replace")))):
                    found.append((path, digest(data)))
    return tuple(found)


async def missing(sandbox: BaseSandbox, path: str) -> ToolError:
    """Offers a name that looks the same: macOS puts U+202F in the names of screenshots, and takes accents apart."""
    near = "/" if path.startswith("/") else ""
    for part in filter(None, path.split("/")):
        names = (await sandbox.names([near or "."])).get(near or ".", [])
        alike = (name for name in names if _plain(name) == _plain(part))
        if not (name := part if part in names else next(alike, "")):
            return ToolError(f"{path} does not exist. Find it with glob.")
        near = posixpath.join(near, name)
    spelled = "".join(f"\\u{ord(letter):04x}" if _is_hard_to_see(letter) else letter for letter in one_line(near))
    return ToolError(f"{path} does not exist, but {spelled} does. Give that name, with any escapes as they stand.")


def _plain(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold().replace("’", "'")


def _is_hard_to_see(letter: str) -> bool:
    return letter != " " and letter < "\ud000" and unicodedata.category(letter) in ("Zs", "Mn")
