"""Gathers the instructions, rules, skills, commands and subagents in force, and notes how each file is used."""

import asyncio
import posixpath
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness_tui.errors import HarnessError
from harness_tui.fs.ignore import glob_matcher
from harness_tui.paths import is_far_side, own_path
from harness_tui.project.instructions import documents, locations
from harness_tui.project.instructions.documents import MAX_DESCRIPTION, MAX_TEXT, Document
from harness_tui.project.instructions.locations import FoundFile
from harness_tui.project.instructions.readers import Contents, FileSource, OwnFiles, ProjectFiles
from harness_tui.protocol.data import SetupFile
from harness_tui.text import some

MAX_FILES = 1000
MAX_IMPORT_DEPTH = 5
_UNDERSTOOD = {
    *("name", "description", "when_to_use", "disable-model-invocation", "user-invocable"),
    *("paths", "globs", "alwaysApply", "tools"),
    # The keys below only label a file.
    *("argument-hint", "license", "metadata", "compatibility", "version", "author", "tags", "color", "title"),
}
_READING_TOOLS = {"Read", "Grep", "Glob", "LS", "Bash", "TodoWrite"}
_WRITING_TOOLS = {"Edit", "MultiEdit", "Write", "NotebookEdit"}
_UNSUPPORTED = {
    r"(?<!\S)!`": "!`…` is not run beforehand; the model sees it as text",
    r"(?<![\"{])\$0\b(?![.,]\d)": "$0: the first argument is $1 here",
}


class Definition(NamedTuple):
    """A skill, a command or a subagent."""

    description: str
    body: str
    path: str
    reader: FileSource
    is_offered: bool = True  # Whether the model may choose this definition.
    model: str = ""  # This and the next are for a subagent.
    only_reads: bool = False

    @property
    def is_persons_own(self) -> bool:
        return isinstance(self.reader, OwnFiles)

    @property
    def folder(self) -> str:
        return posixpath.dirname(self.path)

    @property
    def folder_for_commands(self) -> str:
        return str(own_path(self.folder)) if self.is_persons_own and is_far_side() else self.folder


class ScopedRule(NamedTuple):
    path: str
    text: str
    applies_to: Callable[[str], bool]


class Library:
    def __init__(self) -> None:
        self._instructions: dict[str, str] = {}  # Each text with its heading, so that a copy or a link counts once.
        self.scoped: list[ScopedRule] = []
        self.skills: dict[str, Definition] = {}
        self.commands: dict[str, Definition] = {}
        self.subagents: dict[str, Definition] = {}
        self._accounts: dict[str, SetupFile] = {}

    @property
    def instructions(self) -> str:
        return "\n\n".join(f"{heading}\n{text}" for text, heading in self._instructions.items() if text)

    @property
    def accounts(self) -> list[SetupFile]:
        return list(self._accounts.values())

    def _account(self, path: str, taken: str = "", *left: str) -> None:
        known = self._accounts.get(path, SetupFile(path))
        self._accounts[path] = SetupFile(path, taken or known.taken, (*known.left, *left))

    async def add(self, reader: FileSource, found: Sequence[FoundFile], way_from: Callable[[str], str]) -> None:
        overridden = {file.path.replace(".override.md", ".md") for file in found if file.path.endswith(".override.md")}
        wanted: list[FoundFile] = []
        for file in (file for file in found if file.kind not in locations.NOT_READ):
            if file.kind == "instructions" and file.path in overridden:
                self._account(file.path, "nothing, since AGENTS.override.md stands in for it")
            elif len(wanted) < MAX_FILES:
                wanted.append(file)
            else:
                self._account(file.path, "", f"only the first {MAX_FILES:,} files are read")
        read = await self._read(reader, [file.path for file in wanted])
        for file in wanted:
            if file.path in read:
                await self._take(reader, file, read[file.path], way_from(file.folder))
            elif file.path not in self._accounts:
                self._account(file.path, "", "it is not a file, or is a link that leads nowhere")
        # Unread files come last, since an import may have read them after all.
        for file in found:
            if file.kind in locations.NOT_READ and file.path not in self._accounts:
                self._account(file.path, "", locations.NOT_READ[file.kind])

    async def _read(self, reader: FileSource, paths: Sequence[str]) -> dict[str, Document]:
        contents = await reader.read(paths)
        return await asyncio.to_thread(self._parse, contents) if contents else {}

    def _parse(self, contents: Contents) -> dict[str, Document]:
        found = {}
        for path, data in contents.items():
            try:
                if isinstance(data, str):
                    raise HarnessError(data)
                found[path] = documents.parse(data)
                if found[path].is_cut:
                    self._account(path, "", f"all after its first {MAX_TEXT:,} characters")
            except HarnessError as error:
                self._account(path, "", str(error))
        return found

    async def _take(self, reader: FileSource, file: FoundFile, document: Document, way: str) -> None:
        understood = {*_UNDERSTOOD, "model"} if file.kind == "subagent" else _UNDERSTOOD
        if unused := [key for key, value in document.fields.items() if value and key not in understood]:
            self._account(file.path, "", f"in its front matter, {some(unused, 8)}")
        if len(document.description) > MAX_DESCRIPTION:
            self._account(file.path, "", f"its description after {MAX_DESCRIPTION:,} characters")
        body = document.body.replace("${CLAUDE_PROJECT_DIR}", file.folder.rstrip("/") or ".")
        entry = Definition(document.description[:MAX_DESCRIPTION], body, file.path, reader)
        globs = document.items("globs" if file.kind == "cursor rule" else "paths")
        is_always = document.is_set("alwaysApply") or (file.kind == "rule" and not globs)
        if file.kind == "instructions" or is_always:
            # In a rule of Cursor's, a path starts from the project.
            start = file.folder if file.kind == "cursor rule" else posixpath.dirname(file.path)
            await self._instruct(reader, file.path, start, document, 0)
        elif file.kind in ("rule", "cursor rule") and globs:
            self._scope(file.path, document.body, globs, way)
        elif file.kind == "skill" or (file.kind == "cursor rule" and document.text("description")):
            self._add_skill(file.name, entry, document)
        elif file.kind == "subagent":
            self._add_subagent(document.text("name") or file.name, entry, document)
        else:
            self._add_command(file.name, entry)

    async def _instruct(self, reader: FileSource, path: str, start: str, document: Document, depth: int) -> None:
        whose = "The person's own instructions" if isinstance(reader, OwnFiles) else "Instructions"
        self._instructions.setdefault(document.body, f"{whose} from {path}:")
        self._account(path, "instructions, by an import" if depth else "instructions")
        named = {word: word if word[0] == "~" else posixpath.join(start, word) for word in document.imports}
        paths = {word: posixpath.normpath(joined) for word, joined in named.items()}
        new = {word: imported for word, imported in paths.items() if imported not in self._accounts}
        if new and depth == MAX_IMPORT_DEPTH:
            self._account(path, "", f"its imports, which lie over {MAX_IMPORT_DEPTH} deep")
            return
        read = await self._read(reader, list(new.values()))
        for word, imported in new.items():
            if imported in read and not self._accounts.get(imported, SetupFile("")).taken:
                await self._instruct(reader, imported, posixpath.dirname(imported), read[imported], depth + 1)
            elif imported not in read and imported in self._accounts:
                self._account(path, "", *(f"@{word}: {reason}" for reason in self._accounts.pop(imported).left))
            elif imported not in self._accounts and word.endswith(".md"):  # Other words may be handles or packages.
                self._account(path, "", f"@{word}, which does not exist")

    def _scope(self, path: str, body: str, globs: list[str], way: str) -> None:
        matchers = []
        for glob in globs:
            try:
                matchers.append((glob_matcher(glob.removeprefix("!").removeprefix("./")), not glob.startswith("!")))
            except (ValueError, re.error):
                self._account(path, "", f"{glob}, which is not a valid glob")

        def applies_to(file: str) -> bool:
            return next((is_wanted for matches, is_wanted in reversed(matchers) if matches(way + file)), False)

        self.scoped.append(ScopedRule(path, f"Instructions from {path}:\n{body}", applies_to))
        self._account(path, f"instructions for {some(globs, 5)}")

    def _register(self, named: dict[str, Definition], name: str, entry: Definition) -> None:
        if (earlier := named.get(name)) and earlier.description != entry.description:
            shown = f"/{name}" if named is self.commands else name
            self._account(earlier.path, "", f"the name {shown}, which goes to {entry.path}")
        named[name] = entry

    def _add_command(self, name: str, entry: Definition) -> None:
        name = _slash_name(name)
        self._register(self.commands, name, entry)
        self.commands.setdefault(name.rpartition(":")[2], entry)
        self._account(entry.path, f"the command /{name}", *_unsupported(entry.body))

    def _add_skill(self, name: str, entry: Definition, document: Document) -> None:
        folder = entry.folder_for_commands
        body = entry.body.replace("${CLAUDE_SKILL_DIR}", folder)
        if entry.path.endswith("/SKILL.md"):
            body += f"\n\n[The files of the skill {name} are in {folder}. The skill tool loads one with `file`.]"
        entry = entry._replace(body=body, is_offered=not document.is_set("disable-model-invocation"))
        self._register(self.skills, name, entry)
        uses = ["a skill"] if entry.is_offered else []
        if document.text("user-invocable").lower() != "false":
            self.commands[_slash_name(name)] = entry
            self.commands.setdefault(_slash_name(document.text("name") or name), entry)
            uses.append(f"the command /{_slash_name(name)}")
        self._account(entry.path, " and ".join(uses), *_unsupported(body))

    def _add_subagent(self, name: str, entry: Definition, document: Document) -> None:
        if not document.text("description"):
            self._account(entry.path, "", "it has no description, so it is no subagent")
            return
        tools = {tool: tool.partition("(")[0] for tool in document.items("tools")}
        only_reads = bool(tools) and _WRITING_TOOLS.isdisjoint(tools.values())
        self._register(self.subagents, name, entry._replace(model=document.text("model"), only_reads=only_reads))
        self._account(entry.path, f"the subagent {name}" + (", which only reads" if only_reads else ""))
        if others := [tool for tool, kind in tools.items() if kind not in _READING_TOOLS | _WRITING_TOOLS]:
            self._account(entry.path, "", f"its tools {some(others, 6)}")


def _unsupported(body: str) -> list[str]:
    return [remark for pattern, remark in _UNSUPPORTED.items() if re.search(pattern, body)]


def _slash_name(name: str) -> str:
    return re.sub(r"[^\w:.-]+", "-", name).strip(".")


async def load_own(reader: OwnFiles) -> Library:
    library = Library()
    await library.add(reader, await locations.find(reader, [""], locations.own()), lambda _: "")
    return library


async def load(project: ProjectFiles) -> Library:
    library = await load_own(OwnFiles())
    found = await locations.find(project, project.folders, locations.FROM_THE_ROOT_DOWN)
    found += await locations.find(project, project.above, locations.ABOVE_THE_ROOT) if project.above else []
    await library.add(project, found, project.way_from)
    return library


async def below(project: ProjectFiles, folders: Sequence[str]) -> Library:
    """The instructions in these folders of the workspace."""
    library = Library()
    found = await locations.find(project, [f"{folder}/" for folder in folders], locations.BELOW_THE_WORKSPACE)
    await library.add(project, found, project.way_from)
    return library
