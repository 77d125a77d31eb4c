"""Predicts from the parse alone which files a command line writes."""

import posixpath
import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from harness_tui.policy.shell import tables
from harness_tui.policy.shell.flags import Arguments, Flags, split
from harness_tui.policy.shell.parser import Command, Script, join
from harness_tui.policy.shell.read_only import MAX_WRAPPERS, unwrap
from harness_tui.policy.shell.words import Word, literal_pattern

Action = Literal["write", "append", "edit", "touch", "folder", "delete", "copy", "move", "link"]


class PredictedWrite(NamedTuple):
    action: Action
    target: Word
    content: str | None = None
    sources: tuple[Word, ...] = ()


# What each program does to its operands, the flags that take a value, and how many operands come first.
_WRITERS: dict[str, tuple[Action, Flags, int]] = {
    "rm": ("delete", Flags(), 0),
    "rmdir": ("delete", Flags(), 0),
    "unlink": ("delete", Flags(), 0),
    "shred": ("edit", Flags("n:s:"), 0),
    "mkdir": ("folder", Flags("m:", "mode:"), 0),
    "touch": ("touch", Flags("d:r:t:", "date: reference:"), 0),
    "truncate": ("write", Flags("s:r:", "size:"), 0),
    "chmod": ("edit", Flags(), 1),
    "chown": ("edit", Flags(), 1),
    "tee": ("write", Flags(), 0),
    "cp": ("copy", Flags("t:S:", "target-directory:"), 0),
    "ln": ("link", Flags("t:S:", "target-directory:"), 0),
    "install": ("copy", Flags("t:m:o:g:", "target-directory:"), 0),
    "mv": ("move", Flags("t:S:", "target-directory:"), 0),
}
_IN_PLACE = {"sed": Flags("i?e:f:l:", "in-place? expression: file:"), "perl": Flags("i?e:E:M:I:")}


def located(word: Word, folder: str) -> Word:
    """The word as seen from the workspace's root."""
    return word._replace(
        text=join(folder, word.text), pattern=word.pattern and join(literal_pattern(folder), word.pattern)
    )


def destination(source: str, target: str, into_folder: bool) -> str:
    """Where a copy, move or link of `source`, as it was written, ends up."""
    return posixpath.normpath(f"{target}/{posixpath.basename(source.rstrip('/'))}") if into_folder else target


def predict(script: Script) -> list[PredictedWrite]:
    writes = []
    for command in script.commands:
        # After `cd x;` the shell may be in either place, and x is the likely one.
        folder = max(command.folders, key=lambda place: len(place or ""))
        for write in _writes(command):
            if write.target.text not in tables.DEVICES:
                target = located(write.target, folder) if folder else write.target._replace(unknown=True)
                sources = tuple(located(source, folder or ".") for source in write.sources)
                writes.append(write._replace(target=target, sources=sources))
    return writes


def _printed(command: Command) -> str | None:
    words = command.words[1:]
    if command.name == "tee" or (command.name == "cat" and not words):
        return command.document
    if command.name == "echo" and not any(w.unknown or w.pattern or w.text.startswith("-") for w in words):
        return " ".join(word.text for word in words) + "\n"
    return None


def _writes(command: Command) -> Iterator[PredictedWrite]:
    for target, appends in command.outputs:
        content = _printed(command) if len(command.outputs) == 1 else None
        yield PredictedWrite("append" if appends else "write", target, content)
    words = command.words
    for _ in range(MAX_WRAPPERS):
        words = unwrap(words) or words
    name = posixpath.basename(words[0].text) if words else ""
    if name in _WRITERS:
        action, flags, skip = _WRITERS[name]
        yield from _by_operands(action, split(words[1:], flags), skip, command)
    elif name in _IN_PLACE:
        yield from _in_place(split(words[1:], _IN_PLACE[name]))
    elif name == "sort":
        outputs = split(words[1:], Flags("o:k:t:", "output:")).values("-o", "--output")
        yield from (PredictedWrite("write", word) for word in outputs)
    elif name == "dd":
        yield from (PredictedWrite("write", Word(w.text[3:])) for w in words if w.text.startswith("of="))
    elif name == "patch" or [name, *(word.text for word in words[1:2])] == ["git", "apply"]:
        operands = split(words[1:], Flags("p:i:d:")).operands[:1] if name == "patch" else []
        patched = re.findall(r"^\+\+\+ (?:b/)?(\S+)", command.document or "", re.MULTILINE)
        yield from (PredictedWrite("edit", word) for word in operands or map(Word, patched))
    elif name == "git" and len(words) > 2:
        texts, operands = [word.text for word in words], split(words[2:], Flags("s:", "source:")).operands
        if texts[1] in ("rm", "mv"):
            yield from _by_operands(_WRITERS[texts[1]][0], split(words[2:], Flags()), 0, command)
        elif texts[1] == "restore" or (texts[1] == "checkout" and "-b" not in texts):
            paths = words[texts.index("--") + 1 :] if "--" in texts else [w for w in operands if "." in w.text]
            yield from (PredictedWrite("edit", word) for word in paths)


def _by_operands(action: Action, found: Arguments, skip: int, command: Command) -> Iterator[PredictedWrite]:
    operands = found.operands[skip:]
    if action in ("copy", "move", "link"):
        operands += found.values("-t", "--target-directory")
        if len(operands) > 1:
            yield PredictedWrite(action, operands[-1], sources=tuple(operands[:-1]))
        return
    if command.name == "tee" and found.has("-a", "--append"):
        action = "append"
    for word in operands:
        yield PredictedWrite(action, word, _printed(command) if command.name == "tee" else None)


def _in_place(found: Arguments) -> Iterator[PredictedWrite]:
    if not found.has("-i", "--in-place"):
        return
    scripted = found.values("-e", "--expression", "-f", "--file")
    for word in [word for word in found.operands if word.text][0 if scripted else 1 :]:
        yield PredictedWrite("edit", word)
        for suffix in found.values("-i", "--in-place"):
            if not word.pattern:
                yield PredictedWrite("write", Word(word.text + suffix.text))
