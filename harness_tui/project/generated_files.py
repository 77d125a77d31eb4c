"""Recognises generated files and build output, which nobody needs to read."""

import contextlib
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from harness_tui.encoding import decode
from harness_tui.errors import HarnessError
from harness_tui.fs.ignore import glob_matcher
from harness_tui.protocol.data import Fold
from harness_tui.sandbox.base import BaseSandbox

_OUTPUT = re.compile(r"(^|/)(dist|htmlcov|\.next|\.nuxt|\.svelte-kit|\.turbo|\.tox|[^/]*\.egg-info)/")
_GENERATED = re.compile(
    r"(^|/)(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|go\.sum|\.coverage)$"
    r"|(\.lockb?|\.min\.(js|css)|\.(js|css)\.map|\.pb\.go|_pb2(_grpc)?\.pyi?|\.tsbuildinfo)$"
)
_MARKED = re.compile(r"^(\S+)\s(?:.*\s)?linguist-generated(?:=true)?(?:\s|$)", re.MULTILINE)


class GeneratedFiles(NamedTuple):
    sandbox: BaseSandbox
    marked: Sequence[Callable[[str], bool]] = ()

    @classmethod
    async def load(cls, sandbox: BaseSandbox) -> "GeneratedFiles":
        """Includes the files that .gitattributes marks as generated."""
        with contextlib.suppress(OSError, HarnessError, ValueError):
            attributes = decode((await sandbox.read(".gitattributes", 1 << 16))[0]) or ""
            return cls(sandbox, list(map(glob_matcher, _MARKED.findall(attributes))))
        return cls(sandbox)

    def fold(self, path: str, is_tracked: bool = False) -> Fold:
        if _OUTPUT.search(path):
            return "generated" if is_tracked else "output"
        if not is_tracked and self.sandbox.ignored(path):
            return "output"
        return "generated" if _GENERATED.search(path) or any(matches(path) for matches in self.marked) else ""

    def first_source(self, paths: Sequence[str]) -> str:
        return next((path for path in paths[:2000] if not self.fold(path)), "")
