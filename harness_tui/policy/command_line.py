"""Works out what a command line reads and writes, whatever the mode and the rules."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from harness_tui.policy import rules as rulebook
from harness_tui.policy.shell import tables
from harness_tui.policy.shell.info_commands import judge_info_command
from harness_tui.policy.shell.online_reads import fetches, merges_fetched, only_reads_online, remote_of
from harness_tui.policy.shell.parser import LOOP, Command, Folders, join, parse
from harness_tui.policy.shell.read_only import ReadCheck, judge_assignments, judge_words
from harness_tui.policy.shell.words import Word
from harness_tui.policy.shell.written_files import PredictedWrite, located, predict

_LOOKS = {"-e", "-f", "-d", "-L", "-h"}


class Objection(NamedTuple):
    """Why a line may do more than read."""

    reason: str
    command: Command | None = None  # Set if an allow rule for this command lifts the objection.


class CommandLine:
    def __init__(self, text: str) -> None:
        self.text = text
        self.script = parse(text)
        self.objections = [Objection(doubt) for doubt in self.script.doubts]
        self.reads: list[Word] = []
        self.looks: list[Word] = []  # Paths that are only tested for their existence or type.
        self.mentions: list[Word] = []  # Words that may be paths, of programs that are not known to only read.
        self.writes: list[PredictedWrite] = predict(self.script)
        self.git_folders: set[str] = set()
        self.fetches: set[tuple[str, str]] = set()  # Each folder, with any remote that is named.
        self.pulls: set[str] = set()  # The folders in which git merges what it has fetched.
        self.follows_links = False
        for command in self.script.commands:
            self._add(command)
        self.is_info_only = bool(self.objections) and self._add_info_commands()

    def _add(self, command: Command) -> None:
        reading = judge_words(command.words)
        folders = sorted(folder for folder in command.folders if folder is not None)
        if reason := reading.objection or judge_assignments(command.assignments):
            self.objections.append(Objection(reason, command))
            self.mentions += [located(word, folder) for word in _mentions(command) for folder in folders]
        files = [word for word in reading.files + command.inputs if word.text not in tables.DEVICES]
        sinks = tables.DEVICES - {"-", "/dev/stdin"}
        reasons = [f"it writes to {word.text}" for word, _ in command.outputs if word.text not in sinks]
        reasons += [f"the value of {word.brief} is not known until it runs" for word in files if word.unknown]
        if None in command.folders:
            reasons.append("the folder that it runs in is not known until it runs")
        self.objections += map(Objection, reasons)
        flags = {word.text for word in command.words if word.text.startswith("-")}
        only_looks = command.name == "test" and not command.inputs and flags <= _LOOKS
        named = [located(word, folder) for word in files if not word.unknown for folder in folders]
        (self.looks if only_looks else self.reads).extend(named)
        self.reads += [Word(folder) for folder in folders if folder != "."]
        self.git_folders |= {join(folder, reading.git_folder) for folder in folders if reading.git_folder}
        if command.name == "git" and (only_reads_online(command) or fetches(command)):
            self.git_folders.update(folders)
            self.fetches |= {(folder, remote_of(command)) for folder in folders}
        self.pulls.update(folders if merges_fetched(command, self.script.commands) else ())
        self.follows_links |= reading.follows_links

    def _add_info_commands(self) -> bool:
        """Whether the whole line is meant to only read. If so, the files that it names are added to `reads`."""
        script, found = self.script, list[tuple[ReadCheck, Folders]]()
        for objection in self.objections:
            command = objection.command
            if command and (reading := judge_info_command(command, script.variables)):
                found.append((reading, command.folders))
            elif objection.reason != LOOP:
                return False
        if any(word.unknown for word, _ in script.looped_over):
            return False
        found += [(ReadCheck(files=[word]), folders) for word, folders in script.looped_over]
        for reading, folders in found:
            for folder in filter(None, folders):
                self.reads += [located(word, folder) for word in reading.files]
                self.git_folders |= {join(folder, reading.git_folder)} if reading.git_folder else set()
            self.follows_links |= reading.follows_links
        return True

    def needs(self, table: Mapping[str, str], but: Callable[[Command], bool] | None = None) -> str:
        commands = [command for command in self.script.commands if not (but and but(command))]
        for pattern, need in table.items():
            if program := any_command(commands, pattern):
                return f"{program} {need}"
        return ""


def any_command(commands: list[Command], pattern: str) -> str:
    for command in commands:
        for form in rulebook.spellings(command):
            if found := re.match(pattern, " ".join(form[:24])):
                return found[0].strip()
    return ""


def _mentions(command: Command) -> Iterator[Word]:
    for words in rulebook.nested(command):
        operands = [word for word in words[1:] if not word.text.startswith("-")]
        tasks = operands[:2] if words[0].text.rpartition("/")[2] in tables.TASK_RUNNERS else []
        tasks += [word for flag, word in itertools.pairwise(words) if flag.text in ("-m", "-am")]
        names = [word for word in (words[0], *tasks) if re.fullmatch(r"[\w:-]+", word.text)]
        for word in (word for word in words if not any(word is name for name in names)):
            if len(word.text) < 1024 and "\n" not in word.text:
                yield Word(word.text.partition("=")[2]) if word.text.startswith("--") else word
