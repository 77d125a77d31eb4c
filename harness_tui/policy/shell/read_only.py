"""Decides whether one simple command only reads, and finds the files that it names."""

import posixpath
import re
from dataclasses import dataclass, field

from harness_tui.policy.shell import tables
from harness_tui.policy.shell.flags import Arguments, Flags, split
from harness_tui.policy.shell.sed_awk_jq import ONLY_PRINTS
from harness_tui.policy.shell.words import Word

MAX_WRAPPERS = 16


@dataclass
class ReadCheck:
    objection: str = ""  # Empty if the command only reads.
    files: list[Word] = field(default_factory=list)
    follows_links: bool = False
    git_folder: str | None = None


def unwrap(words: list[Word]) -> list[Word] | None:
    """The command that a wrapper such as `timeout 5 …` runs."""
    if not words or (name := posixpath.basename(words[0].text)) not in tables.WRAPPERS:
        return None
    flags, skip = tables.WRAPPERS[name]
    inner = split(words[1:], flags, stop_at_operand=True).operands[skip:]
    while name in ("env", "sudo") and inner and re.match(r"\w+=", inner[0].text):
        inner = inner[1:]
    return inner or None


def judge_assignments(assignments: list[str]) -> str:
    for assignment in assignments:
        name, _, value = assignment.partition("=")
        if name not in tables.HARMLESS_VARIABLES or not re.fullmatch(r"[\w.@+-]*", value):
            return f"setting {name} can change what a program does"
    return ""


def runs_code(program: str) -> bool:
    return bool(re.fullmatch(tables.RUNS_CODE, program)) or program in tables.SHELLS


def judge_words(words: list[Word], depth: int = 0) -> ReadCheck:
    if not words:
        return ReadCheck()
    name, arguments = words[0].text, words[1:]
    if words[0].unknown or words[0].pattern or depth > MAX_WRAPPERS:
        return ReadCheck(f"the program {name} is not known until it runs")
    if name in tables.HARMLESS:
        return ReadCheck(files=[word for word in arguments if word.pattern])
    known = name in tables.READERS or name in tables.WRAPPERS or name in ("find", "git", "printf")
    if not known:
        runs = "runs code" if runs_code(name) else ""
        return ReadCheck(f"{name} {tables.EFFECTS.get(name) or runs or 'is not known to only read'}")
    if name == "git" and arguments and arguments[0].text == "commit":
        return _git(arguments[:1])  # The commit message does not matter.
    if unknown := next((word for word in arguments if word.unknown), None):
        return ReadCheck(f"the value of {unknown.brief} is not known until it runs")
    if name == "printf":
        plain = arguments and not (arguments[0].pattern or re.search(r"^-|%[^a-zA-Z%]*[hljztL]*n", arguments[0].text))
        return ReadCheck("" if plain else "printf can set a variable")
    if name in tables.WRAPPERS:
        return _wrapper(name, words, depth)
    if name == "find":
        return _find(arguments, depth)
    if name == "git":
        return _git(arguments)
    if name == "date":
        arguments = [word for word in arguments if not word.text.startswith("+")]
    if name == "cd" and (not arguments or arguments[0].text == "-"):
        return ReadCheck("cd leaves the workspace")
    return _either_way(name, tables.READERS[name], arguments)


def _flag_objection(name: str, flag: str) -> str:
    effect = tables.EFFECTS.get(f"{name.split()[0]} {flag}", "is not known to only read")
    return f"{name} {flag} {effect}"


def _either_way(name: str, reader: tables.ReadOnlyProgram, words: list[Word]) -> ReadCheck:
    """GNU's programs take flags after an operand, where xxd, awk and BSD's take more operands. Both must only read."""
    gnu, posix = (_by_table(name, reader, split(words, reader.flags, stops)) for stops in (False, True))
    gnu.objection = gnu.objection or posix.objection
    gnu.files = list(dict.fromkeys(gnu.files + [word for word in posix.files if not word.text.startswith("-")]))
    return gnu


def _by_table(name: str, reader: tables.ReadOnlyProgram, found: Arguments) -> ReadCheck:
    if found.unknown:
        return ReadCheck(_flag_objection(name, found.unknown[0]))
    operands = found.operands
    if reader.most is not None and (len(operands) > reader.most or any(word.pattern for word in operands)):
        return ReadCheck(f"{name} with these arguments may change something")
    if reader.operands == "pattern":
        scripts = found.values("-e", "--regexp", "--expression")
        if not scripts and not found.has("-f", "--file", "--files"):
            scripts, operands = operands[:1], operands[1:]
        if name in ONLY_PRINTS and not all(ONLY_PRINTS[name](s.text) and not s.pattern for s in scripts):
            return ReadCheck(f"this {name} script may do more than print")
        operands = operands + [script for script in scripts if script.pattern]
    if reader.operands == "text":
        operands = [word for word in operands if word.pattern]
    return ReadCheck(files=found.files + operands, follows_links=found.has(*reader.follows.split()))


def _wrapper(name: str, words: list[Word], depth: int) -> ReadCheck:
    if name == "command" and [word.text for word in words[1:2]] in (["-v"], ["-V"]):
        return ReadCheck()
    inner = unwrap(words)
    outer = words[1 : len(words) - len(inner or ())]
    if name not in tables.TRANSPARENT or not inner or inner[0].text == "cd":
        return ReadCheck(
            f"{name} {tables.EFFECTS.get(name, 'runs a command' if inner else 'is not known to only read')}"
        )
    unknown = split(outer, tables.TRANSPARENT[name]).unknown
    if unknown or any(word.pattern for word in outer):
        return ReadCheck(_flag_objection(name, (unknown or ["*"])[0]))
    if objection := judge_assignments([word.text for word in outer if name == "env"]):
        return ReadCheck(objection)
    return judge_words(inner, depth + 1)


def _find(words: list[Word], depth: int) -> ReadCheck:
    result, index = ReadCheck(), 0
    while index < len(words) and not words[index].text.startswith(("-", "(", "!")):
        result.files.append(words[index])
        index += 1
    while index < len(words):
        test = words[index].text
        if test == "-exec":
            end = next((i for i in range(index, len(words)) if words[i].text in (";", "+")), len(words))
            inner = words[index + 1 : end]
            # What find puts in place of `{}` is a path, which only these programs never take for anything else.
            if not inner or inner[0].text not in ("grep", "wc", "ls", "stat", "file"):
                return ReadCheck("find -exec runs a command")
            reading = judge_words(inner, depth + 1)
            if reading.objection or any("{}" in word.text and word.text != "{}" for word in inner):
                return ReadCheck(reading.objection or "find -exec builds paths as it runs")
            result.files += [word for word in reading.files if word.text != "{}"]
            result.follows_links, index = True, end + 1
        elif test in tables.FIND:
            result.files += [word for word in words[index : index + 1 + tables.FIND[test]] if word.pattern]
            index += 1 + tables.FIND[test]
        else:
            return ReadCheck(_flag_objection("find", test))
    return result


def _git(words: list[Word]) -> ReadCheck:
    found = split(words, Flags("C:P", "no-pager no-optional-locks"), stop_at_operand=True)
    folders = found.values("-C")
    if found.unknown or len(folders) > 1 or found.files:
        return ReadCheck(_flag_objection("git", (found.unknown or ["-C"])[0]))
    for length in (2, 1):
        name = " ".join(word.text for word in found.operands[:length])
        if name in tables.GIT:
            break
    else:
        return ReadCheck(f"git {name} may change the repository")
    reading = _by_table(f"git {name}", tables.GIT[name], split(found.operands[length:], tables.GIT[name].flags))
    # `HEAD:.env` and `-L1,5:.env` name files too.
    named = [Word(w.text.rpartition(":")[2]) for w in found.operands if ":" in w.text.strip(":") and " " not in w.text]
    reading.git_folder = folders[0].text if folders else "."
    if folders:
        reading.files = [Word(posixpath.join(folders[0].text, w.text)) if not w.pattern else w for w in reading.files]
    reading.files += folders + named
    return reading
