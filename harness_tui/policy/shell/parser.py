"""Parses a command line into the simple commands that it would run."""

import itertools
import posixpath
import re
from dataclasses import dataclass, field
from functools import lru_cache

import tree_sitter_bash
from tree_sitter import Language, Node, Parser

from harness_tui.policy.shell.words import Word, read_word
from harness_tui.text import visible

MAX_LENGTH = 1_000_000
MAX_DEPTH = 200
_PARSER = Parser(Language(tree_sitter_bash.language()))
# The grammar's lexer looks characters up in a table of 256, and can crash on others. To bash they are all plain.
_ASCII_ONLY = bytes(range(128)) + b"%" * 128
_SEQUENCES = {"program", "compound_statement", "do_group", "if_statement", "elif_clause", "else_clause"}
_COMMANDS = {"command", "declaration_command", "unset_command", "variable_assignment", "variable_assignments"}
_NO_CODE = {"heredoc_start", "heredoc_end", "file_descriptor", "comment"}
_REDIRECTS = {"file_redirect", "heredoc_redirect", "herestring_redirect"}
_SUBSTITUTIONS = {"command_substitution", "process_substitution"}
LOOP = "it uses a loop"
_UNCERTAIN = "it could not be parsed with certainty"
_CONSTRUCTS = {
    "for_statement": "a loop",
    "c_style_for_statement": "a loop with arithmetic",
    "while_statement": "a loop",
    "case_statement": "a case statement",
    "function_definition": "a function",
}
_PLAIN_VARIABLE = re.compile(r"\$(?:\w+|\{\w+\}|\{PIPESTATUS\[[\d@]\]\}|[?$])")
_HIDDEN_CODE = re.compile(r"`|\$[({\[]")
Folders = frozenset[str | None]  # Where the shell may be at some point. None is a place that the parse cannot tell.


@dataclass
class Command:
    words: list[Word] = field(default_factory=list)
    assignments: list[str] = field(default_factory=list)
    folders: Folders = frozenset({"."})
    inputs: list[Word] = field(default_factory=list)
    outputs: list[tuple[Word, bool]] = field(default_factory=list)  # Each file, and whether it is appended to.
    document: str | None = None  # A here-document whose exact text is known.

    @property
    def name(self) -> str:
        return self.words[0].text if self.words else ""


@dataclass
class Script:
    commands: list[Command] = field(default_factory=list)
    is_whole: bool = True  # False if a limit on length or depth left part of the line unread.
    detaches: bool = False  # The line starts something with `&`.
    doubts: list[str] = field(default_factory=list)  # Why the commands above may not be the whole story.
    variables: set[str] = field(default_factory=set)  # The variables that the line's loops set.
    looped_over: list[tuple[Word, Folders]] = field(default_factory=list)


class _TreeWalker:
    """Walks the tree. The grammar and bash disagree in corners, and each known corner becomes a doubt."""

    def __init__(self, source: bytes) -> None:
        self.source = source
        self.script = Script()
        self.depth = 0

    def text(self, node: Node) -> str:
        return self.source[node.start_byte : node.end_byte].decode(errors="replace")

    def doubt(self, reason: str) -> None:
        if reason not in self.script.doubts:
            self.script.doubts.append(reason)

    def statement(self, node: Node, here: Folders) -> tuple[Folders, Folders]:
        """Returns where the shell may be after success, and where it may be after anything."""
        if self.depth >= MAX_DEPTH:
            self.doubt(f"it nests deeper than {MAX_DEPTH} levels")
            self.script.is_whole = False
            return here, here
        self.depth += 1
        try:
            return self._statement(node, here)
        finally:
            self.depth -= 1

    def _statement(self, node: Node, here: Folders) -> tuple[Folders, Folders]:
        kind, children = node.type, [child for child in node.named_children if child.type != "comment"]
        self.check_comments(node)
        self.script.detaches |= any(child.type == "&" for child in node.children)
        if kind in _COMMANDS:
            return self.command(node, here)
        if kind == "list" and len(children) == 2:
            success, anyhow = self.statement(children[0], here)
            both = any(child.type == "&&" for child in node.children)
            last, after = self.statement(children[1], success if both else anyhow)
            return (last if both else last | success), anyhow | after
        if kind == "redirected_statement":
            return self.redirected(node, here)
        if kind == "test_command":
            self.test(node, here)
            return here, here
        if kind not in _SEQUENCES | _SUBSTITUTIONS | {"pipeline", "subshell", "negated_command"}:
            self.doubt(f"it uses {_CONSTRUCTS.get(kind, 'shell syntax that cannot be checked')}")
        if self.text(node).startswith(("((", "`")) and kind != "program":
            self.doubt("it uses arithmetic or backquotes")
        inside = here
        for child in children:
            if child.type in _REDIRECTS:
                self.redirect(child, self.add(Command(folders=inside)), inside)
            elif child.type == "variable_name" and kind == "for_statement":
                self.script.variables.add(self.text(child))
            elif child.type in ("word", "string", "raw_string", "concatenation", "number", "variable_name"):
                self.script.looped_over += [(word, inside) for word in self.words(child, inside)]
            else:
                inside = self.statement(child, inside)[1]
        return (here, here) if kind == "subshell" else (inside, inside)

    def check_comments(self, node: Node) -> None:
        for child in node.children:
            before = self.source[max(child.start_byte - 2, 0) : child.start_byte]
            if child.type == "comment" and before and (before[-1:] not in b" \t\n;" or before[:1] == b"\\"):
                self.doubt(_UNCERTAIN)

    def add(self, command: Command) -> Command:
        self.script.commands.append(command)
        return command

    def check_gaps(self, nodes: list[Node]) -> None:
        """Words of one command are parted by blanks, and by nothing else."""
        for left, right in itertools.pairwise(nodes):
            gap = self.source[left.end_byte : right.start_byte].replace(b"\\\n", b"")
            if gap.strip(b" \t") or not (gap or self.text(right).startswith(("<", ">", "&>"))):
                self.doubt(_UNCERTAIN)

    def command(self, node: Node, here: Folders) -> tuple[Folders, Folders]:
        command = Command(folders=here)
        parts = [node] if node.type == "variable_assignment" else [c for c in node.children if c.type != "comment"]
        self.check_gaps(parts)
        for part in parts:
            if part.type in _REDIRECTS:
                self.redirect(part, command, here)
            elif part.type == "variable_assignment" and not command.words:
                command.assignments += [word.text for word in self.words(part, here)]
            else:
                command.words += self.words(part, here)
        self.add(command)
        if command.name == "read":
            self.script.variables.update(word.text for word in command.words[1:])
        if command.name not in ("cd", "pushd", "popd"):
            return here, here
        target = command.words[-1]
        known = len(command.words) == 2 and not (target.unknown or target.pattern or target.text.startswith("-"))
        moved = frozenset(join(folder, target.text) if known and folder is not None else None for folder in here)
        # bash first takes `..` by name, and only then as the disk has it.
        moved |= {posixpath.normpath(folder) for folder in moved if folder and ".." in folder}
        if len(moved | here) > 16:
            return frozenset({None}), frozenset({None})
        return moved, moved | here

    def redirected(self, node: Node, here: Folders) -> tuple[Folders, Folders]:
        body = node.child_by_field_name("body")
        self.check_gaps([child for child in node.children if child.type != "comment"])
        first = len(self.script.commands)
        success, anyhow = self.statement(body, here) if body else (here, here)
        # The grammar hangs a redirection on a whole list; bash gives it to the last command.
        last = body
        while last is not None and last.type in ("list", "pipeline", "negated_command"):
            last = last.named_children[-1]
        simple = last is not None and last.type == "command" and len(self.script.commands) > first
        owner = self.script.commands[-1] if simple else self.add(Command(folders=anyhow))
        for child in node.named_children:
            if child != body and child.type != "comment":
                after = self.redirect(child, owner, anyhow)
                if after != anyhow:
                    success = anyhow = after
        return success, anyhow

    def redirect(self, node: Node, owner: Command, here: Folders) -> Folders:
        if node.type == "heredoc_redirect":
            return self.heredoc(node, owner, here)
        operands = [child for child in node.named_children if child.type != "file_descriptor"]
        self.check_gaps(operands)
        words = [word for child in operands for word in self.words(child, here)]
        operator = next((child.type for child in node.children if not child.is_named), "")
        spans_lines = operands and b"\n" in self.source[node.start_byte : operands[0].start_byte]
        if spans_lines or not re.match(r"\d*[<>&]", self.text(node)):
            self.doubt(_UNCERTAIN)
        if operator in (">&-", "<&-"):
            owner.words += words
        elif words:
            target, owner.words = words[0], owner.words + words[1:]
            if operator == "<":
                owner.inputs.append(target)
            elif operator != "<<<" and not (operator in (">&", "<&") and target.text.isdigit()):
                owner.outputs.append((target, operator.endswith(">>")))
        return here

    def heredoc(self, node: Node, owner: Command, here: Folders) -> Folders:
        parts = {child.type: child for child in node.children}
        if not {"heredoc_start", "heredoc_end"} <= parts.keys():
            self.doubt("its here-document has no end")
            return here
        start, end = parts["heredoc_start"], parts["heredoc_end"]
        opening = re.fullmatch(r"""(['"]?)([\w.-]+)\1""", self.text(start))
        lines = self.source[start.end_byte : end.end_byte].decode(errors="replace").split("\n")[1:]
        if "<<-" in parts:
            lines = [line.lstrip("\t") for line in lines]
        body = "".join(line + "\n" for line in lines[:-1])
        ends_line = self.source[end.end_byte : end.end_byte + 1] in (b"", b"\n")
        if not opening or lines[-1:] != [opening[2]] or opening[2] in lines[:-1] or not ends_line:
            self.doubt("its here-document could not be parsed with certainty")
        elif opening[1] or not re.search(r"[$`\\]", body):
            owner.document = body
        elif _HIDDEN_CODE.search(_PLAIN_VARIABLE.sub("", body)) or "\\\n" in body:
            self.doubt("its here-document may run commands")
        for index, child in enumerate(node.children):
            if child.type in _REDIRECTS:
                self.redirect(child, owner, here)
            elif node.field_name_for_child(index) == "argument":
                owner.words += self.words(child, here)
            elif child.type == "heredoc_body":
                self.words(child, here, check=False)
            elif child.is_named and child.type not in _NO_CODE:
                here = self.statement(child, here)[1]
        return here

    def test(self, node: Node, here: Folders) -> None:
        raw = self.text(node)
        if re.fullmatch(r"\[ [\w ./!=\"'-]+ \]", raw):
            self.add(Command([w for part in ["test", *raw[1:-1].split()] for w in read_word(part)], folders=here))
        else:
            self.doubt("it uses a test that cannot be checked")
            self.words(node, here, check=False)

    def words(self, node: Node, here: Folders, check: bool = True) -> list[Word]:
        """Reads a word, and any commands that are substituted into it."""
        rest, position, stack = b"", node.start_byte, [node]
        while stack:
            part = stack.pop()
            if part.type in _SUBSTITUTIONS:
                self.statement(part, here)
                rest, position = rest + self.source[position : part.start_byte] + b"$_", part.end_byte
            else:
                stack += reversed(part.children)
        words = read_word(self.text(node))
        if check and words and words[0].unknown:
            outer = _PLAIN_VARIABLE.sub("_", (rest + self.source[position : node.end_byte]).decode(errors="replace"))
            if any(word.unknown for word in read_word(outer)):
                self.doubt("it uses an expansion that cannot be checked")
        return words


def join(folder: str, path: str) -> str:
    """Leaves `..` in place, since only the sandbox knows which parts are links."""
    return path if path.startswith("~") or folder == "." else posixpath.join(folder, path)


@lru_cache(maxsize=8)
def parse(line: str) -> Script:
    if len(line) > MAX_LENGTH:
        return Script(is_whole=False, doubts=[f"it is longer than {MAX_LENGTH:,} characters"])
    source = line.encode(errors="replace")
    walker = _TreeWalker(source)
    root = _PARSER.parse(source.translate(_ASCII_ONLY)).root_node
    if root.has_error:
        walker.doubt("it could not be parsed")
    if visible(line) != line:
        walker.doubt("it holds invisible characters")
    # The grammar skips an escaped blank between words, where bash sees a word.
    if re.search(r"(?:^|[\s;&|(])\\[ \t]", line) and "<<" not in line.partition("\\")[0]:
        walker.doubt(_UNCERTAIN)
    walker.statement(root, frozenset({"."}))
    return walker.script
