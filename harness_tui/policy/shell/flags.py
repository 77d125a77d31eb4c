"""Splits a program's arguments into flags and operands, by a table of the flags that it is known to take."""

import re
from dataclasses import dataclass, field
from typing import NamedTuple

from harness_tui.policy.shell.words import Word


class Flags(NamedTuple):
    """`short` is in getopt's notation. In both, `:` takes a value, `<` takes a file to read, `?` an attached value."""

    short: str = ""
    long: str = ""
    numeric: bool = False  # Takes `-5`.
    getopt: bool = True  # If false, `-ab` may not mean what it seems to when `-a` or `-b` takes a value.

    def table(self) -> dict[str, str]:
        short = {f"-{name}": takes for name, takes in re.findall(r"([^:<?])([:<?]?)", self.short)}
        return short | {f"--{name}": takes for name, takes in re.findall(r"([\w-]+)([:<?]?)", self.long)}


@dataclass
class Arguments:
    flags: list[tuple[str, Word | None]] = field(default_factory=list)
    operands: list[Word] = field(default_factory=list)
    files: list[Word] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.flags)

    def values(self, *names: str) -> list[Word]:
        return [value for name, value in self.flags if name in names and value is not None]


def split(words: list[Word], known: Flags, stop_at_operand: bool = False) -> Arguments:
    table, found, rest = known.table(), Arguments(), iter(words)

    def take(name: str, attached: str | None) -> None:
        takes = table.get(name)
        value = None if attached is None else Word(attached)
        if takes is None:
            found.unknown.append(name)
        elif takes in (":", "<") and value is None:
            value = next(rest, None)
            # If a table is wrong about a value, the program would take this for a flag of its own.
            if value and value.text.startswith("--") and name not in ("-e", "--regexp"):
                found.unknown.append(value.text)
            # A glob can become several words, and the later ones would be operands.
            if value and value.pattern and takes == ":":
                found.files.append(value)
        if takes == "<" and value:
            found.files.append(value)
        found.flags.append((name, value))

    for word in rest:
        text = word.text
        if text == "--":
            found.operands += rest
        elif not text.startswith("-") or text == "-":
            found.operands += [word, *rest] if stop_at_operand else [word]
        elif word.pattern and "=" not in text:
            found.unknown.append(text)
        elif text.startswith("--"):
            name, equals, value = text.partition("=")
            take(name, value if equals else None)
        elif not (known.numeric and text[1:].isdigit()):
            for index, letter in enumerate(text[1:], 2):
                if table.get(f"-{letter}"):
                    if not known.getopt and not re.fullmatch(r"-.\d*", text):
                        found.unknown.append(text)
                    take(f"-{letter}", text[index:] or None)
                    break
                take(f"-{letter}", None)
    return found
