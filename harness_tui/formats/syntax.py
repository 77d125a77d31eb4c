"""Finds a syntax error that an edit has brought into a file."""

import ast
import importlib
import json
import os
import posixpath
import re
import subprocess
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

from tree_sitter import Language, Parser

from harness_tui.encoding import decode
from harness_tui.files import Change, Node
from harness_tui.text import one_line, split_lines

MAX_BYTES = 1 << 20
_JSON_WITH_COMMENTS = re.compile(r"\.json[c5]$|[jt]sconfig[^/]*$|(^|/)\.(vscode|devcontainer|eslintrc)")


class _Fault(NamedTuple):
    line: int
    message: str


def _by_grammar(package: str, function: str, text: str) -> Iterator[_Fault]:
    language = Language(getattr(importlib.import_module(f"tree_sitter_{package}"), function)())
    pending = [Parser(language).parse(text.encode(errors="replace")).root_node]
    while pending:
        node = pending.pop()
        if inner := [child for child in node.children if child.has_error]:
            pending += reversed(inner)
        elif node.has_error:
            message = f"`{node.type}` is missing" if node.is_missing else "it cannot be parsed from here on"
            # An error can enclose the whole statements before it.
            first = next((child for child in node.children if not child.is_named), node)
            yield _Fault(first.start_point[0] + 1, f"{message} (unless this is syntax that the parser lacks)")


def _python(text: str) -> Iterator[_Fault]:
    """The project's Python may be newer than this one, so the grammar must agree. That ignores indentation."""
    try:
        ast.parse(text)
    except SyntaxError as error:
        if isinstance(error, IndentationError) or any(_by_grammar("python", "language", text)):
            yield _Fault(error.lineno or 1, error.msg)


def _shell(text: str) -> Iterator[_Fault]:
    """Bash only reads the script. The grammar for bash rejects one in eight of a system's own scripts."""
    argv, script = ["bash", "-O", "extglob", "-n"], text.encode(errors="replace")
    done = subprocess.run(argv, input=script, capture_output=True, env={"PATH": os.environ.get("PATH", os.defpath)})
    if done.returncode and (found := re.search(r"line (\d+): (?:syntax error:? )?(.*)", decode(done.stderr) or "")):
        yield _Fault(int(found[1]), found[2])


def _json(text: str) -> Iterator[_Fault]:
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        yield _Fault(error.lineno, error.msg)


def _json_with_comments(text: str) -> Iterator[_Fault]:
    import json5

    try:
        json5.loads(text)
    except ValueError as error:
        line, message = re.findall(r"(?:<string>:(\d+) )?(.*)", str(error))[0]
        yield _Fault(int(line or 1), message)


def _toml(text: str) -> Iterator[_Fault]:
    import tomllib

    try:
        tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        message, _, place = str(error).rpartition(" (at ")
        yield _Fault(int(line[0]) if (line := re.search(r"\d+", place)) else len(split_lines(text)), message)


def _yaml(text: str) -> Iterator[_Fault]:
    import yaml

    try:
        list(yaml.parse(text, yaml.BaseLoader))
    except yaml.MarkedYAMLError as error:
        if error.problem_mark and not re.search(r"(?<!\$)\{\{|\{%|<%", text):  # A template is YAML only once filled in.
            yield _Fault(error.problem_mark.line + 1, str(error.problem))
    except yaml.YAMLError as error:
        yield _Fault(1, str(error))


_PARSERS: dict[str, Callable[[str], Iterator[_Fault]]] = {
    **dict.fromkeys((".py", ".pyi"), _python),
    **dict.fromkeys((".js", ".jsx", ".mjs", ".cjs"), partial(_by_grammar, "javascript", "language")),
    **dict.fromkeys((".ts", ".mts", ".cts"), partial(_by_grammar, "typescript", "language_typescript")),
    ".tsx": partial(_by_grammar, "typescript", "language_tsx"),
    **dict.fromkeys((".sh", ".bash"), _shell),
    **dict.fromkeys((".json", ".jsonc", ".json5"), _json),
    **dict.fromkeys((".yaml", ".yml"), _yaml),
    ".toml": _toml,
}


def _faults(path: str, node: Node | None) -> dict[str, _Fault]:
    """Each by its message and its line's text, which stay the same when lines above it come or go."""
    if not node or node.kind != "file" or not node.data or len(node.data) > MAX_BYTES:
        return {}
    suffix = posixpath.splitext(path)[1].lower() or (".sh" if re.match(rb"#!.*\b(ba)?sh\b", node.data) else "")
    if not (parser := _PARSERS.get(suffix)) or not (lines := split_lines(decode(node.data) or "")):
        return {}
    parser = _json_with_comments if parser is _json and _JSON_WITH_COMMENTS.search(path) else parser
    try:
        found = [fault._replace(line=min(fault.line, len(lines))) for fault in parser("\n".join(lines) + "\n")]
    except (RecursionError, MemoryError, ValueError, OSError):  # The file is beyond the parser, and may well be right.
        return {}
    return {f"{fault.message}: {lines[fault.line - 1].strip()[:200]}": fault for fault in found}


def new_error(change: Change) -> str:
    """A sentence on the first error that the file did not have before, or "". This blocks."""
    after = _faults(change.path, change.after)
    before = _faults(change.path, change.before) if after else {}
    for text, fault in after.items():
        if text not in before:
            return f"{one_line(change.path)} now has a syntax error at line {fault.line}: {one_line(text)}"
    return ""
