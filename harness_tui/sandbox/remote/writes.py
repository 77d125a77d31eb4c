"""Turns a transaction's operations into lines of shell, for GNU and BusyBox alike."""

import base64
import os
import posixpath
from collections.abc import Iterator
from shlex import join, quote

from harness_tui.files import pieces_of
from harness_tui.fs import operations

# A script outlives a broken connection, so the next one waits for it, where the far side has `flock`.
PRELUDE = """exec 9<.; umask 077
! command -v flock >/dev/null || flock -n 9 2>/dev/null || timeout 60 flock 9 2>/dev/null
free() { if [ -e "$1" ] || [ -L "$1" ]; then echo "$1: File exists"; return 1; fi; }
dated() { touch -c -d "@$1" "$2" 2>/dev/null || touch -c -d "@${1%.*}" "$2" 2>/dev/null; :; }"""


def lines(operation: operations.Operation, most: int) -> Iterator[str]:
    """Each line ends the script if it fails, and carries at most `most` bytes of a file."""
    for command in _commands(operation, most):
        yield f"{{ {command}; }} || exit 1"


def _word(path: str) -> str:
    return quote(posixpath.join(".", path))


def _seconds(modified: int) -> str:
    return "{}.{:09}".format(*divmod(modified, 10**9))


def _commands(operation: operations.Operation, most: int) -> Iterator[str]:
    if isinstance(operation, operations.Sync):
        few = join(posixpath.join(".", path) for path in operation.paths[: operations.MAX_SYNCED])
        chosen = f"sync {few}" if len(operation.paths) <= operations.MAX_SYNCED else "sync -f ."
        yield f"{chosen} 2>/dev/null || ! command -v sync >/dev/null || sync"
        return
    path = _word(operation.path)
    match operation:
        case operations.Create():
            yield from _create(operation, most)
        case operations.Link():
            yield f"ln -n {_word(operation.source)} {path} 2>/dev/null || cp -pP {_word(operation.source)} {path}"
        case operations.Move(replaces=True):
            # `mv` would put it inside a folder that a link there leads to.
            yield f"{{ [ ! -d {path} ] || rm -f {path}; }} && mv -f {_word(operation.source)} {path}"
        case operations.Move():
            yield f"free {path} && mv {_word(operation.source)} {path}"
        case operations.Adjust():
            yield f"chmod {operation.mode:05o} {path}"
            if operation.modified:
                yield f"dated {_seconds(operation.modified)} {path}"
        case operations.RemoveFolder():
            yield f'[ -n "$(ls -A {path})" ] || rmdir {path}' if operation.if_empty else f"rmdir {path}"
        case operations.Erase():
            yield f"rm -rf {path}"


def _create(operation: operations.Create, most: int) -> Iterator[str]:
    path, node = _word(operation.path), operation.node
    if node.kind == "link":
        yield f"ln -s -- {quote(os.fsdecode(node.data or b''))} {path}"
        return
    if node.kind == "folder":
        yield f"mkdir {path} && chmod {node.mode:05o} {path}"
        return
    yield f"free {path}"
    if operation.replaces:
        # Only `cp` copies an ACL and extended attributes on every system.
        yield f"cp -a {_word(operation.replaces)} {path} 2>/dev/null; chmod u+w {path} 2>/dev/null; :"
    yield f"true > {path}"
    for piece in pieces_of(node, most):
        yield f"printf %s '{base64.b64encode(piece).decode()}' | base64 -d >> {path}"
    if operation.replaces:
        yield f'chown "$(stat -c %u:%g {_word(operation.replaces)})" {path} 2>/dev/null; :'
    yield f"chmod {node.mode:05o} {path}"
    yield f"dated {_seconds(node.modified) if node.modified else '$(date +%s.%N)'} {path}"
