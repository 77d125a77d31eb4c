"""Finds the libraries that a session needs on the far machine: those of this installation, or downloaded ones."""

import importlib.metadata
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import msgspec
from packaging import tags
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from harness_tui.errors import HarnessError
from harness_tui.paths import cache_folder, hashed, module_command

Word = Annotated[str, msgspec.Meta(pattern=r"^[\w.]{0,40}\Z")]  # These become arguments of pip.
_Small = Annotated[int, msgspec.Meta(ge=0, lt=100)]
_OLD_NAMES = {17: "manylinux2014", 12: "manylinux2010", 5: "manylinux1"}


class FarPlatform(msgspec.Struct, frozen=True):
    """What `bootstrap` reports."""

    python: tuple[_Small, _Small]
    abi_flags: Word
    executable: str
    system: Word
    machine: Word
    release: Annotated[str, msgspec.Meta(pattern=r"^(\d\d?(\.\d\d?){0,2})?\Z")]  # Of glibc, or of macOS.
    is_musl: bool
    installed: list[str]
    folder: str

    def __str__(self) -> str:
        return f"Python {self.version} on {self.system} {self.machine}"

    @property
    def version(self) -> str:
        return "{}.{}".format(*self.python)

    @property
    def abi(self) -> str:
        return "cp{}{}{}".format(*self.python, self.abi_flags)

    def platforms(self) -> list[str]:
        major, minor, *_ = map(int, f"{self.release or 0}.0".split("."))
        if self.system == "darwin":
            return list(tags.mac_platforms((major, minor), self.machine))
        if self.is_musl:
            return [f"musllinux_1_{minor}_{self.machine}" for minor in (2, 1)]
        names = (name for glibc in range(minor, 4, -1) for name in (f"manylinux_2_{glibc}", _OLD_NAMES.get(glibc)))
        return [f"{name}_{self.machine}" for name in names if name]

    def markers(self, extra: str) -> dict[str, str]:
        return {
            "python_version": self.version,
            "python_full_version": f"{self.version}.0",
            "sys_platform": self.system,
            "platform_system": self.system.capitalize(),
            "platform_machine": self.machine,
            "extra": extra,
        }


class Libraries:
    """The libraries that `roots` need there, without those that `others` has."""

    def __init__(self, roots: Sequence[str], far: FarPlatform, others: "Libraries | None" = None) -> None:
        self._far = far
        platforms = far.platforms()
        usable = {
            *tags.cpython_tags(far.python, [far.abi], platforms),
            *tags.compatible_tags(far.python, None, platforms),
        }
        needed = dict(_with_dependencies(list(map(Requirement, roots)), far))
        self.names: set[str] = set(needed) - (others.names if others else set())
        self._fitting: list[importlib.metadata.Distribution] = []
        self.versions, self.missing = list[str](), list[str]()
        for name in sorted(self.names):
            found = _installed(name)
            self.versions.append(f"{name}=={found.version}" if found else f"{name}{needed[name].specifier}")
            if found and found.files and usable & _tags_of(found):
                self._fitting.append(found)
            else:
                self.missing.append(self.versions[-1])
        self._downloads = cache_folder() / "wheels" / hashed(ascii((self.missing, far.abi, platforms)))

    @property
    def needs_download(self) -> bool:
        return bool(self.missing) and not self._downloads.exists()

    def download(self) -> None:
        """With the person's own settings for pip. Only wheels are taken, so nothing that it fetches runs here."""
        self._downloads.parent.mkdir(parents=True, exist_ok=True)
        draft = tempfile.mkdtemp(dir=self._downloads.parent)
        options = [f"--platform={name}" for name in self._far.platforms()]
        options += [f"--python-version={self._far.version}", f"--abi={self._far.abi}", "--implementation=cp"]
        options += ["--only-binary=:all:", "--no-deps", "--no-compile", "--no-user", f"--target={draft}"]
        try:
            argv = [*module_command("pip"), "--disable-pip-version-check", "install", *options, *self.missing]
            if (done := subprocess.run(argv, capture_output=True, text=True, errors="replace")).returncode:
                said = done.stderr.strip().rpartition("\n")[2].removeprefix("ERROR: ").rstrip(".")
                raise HarnessError(f"The libraries for {self._far} could not be downloaded ({said})")
            Path(draft).rename(self._downloads)
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def files(self) -> Iterator[tuple[str, Path]]:
        """Each file's name in site-packages, and its path here."""
        downloaded = importlib.metadata.distributions(path=[str(self._downloads)]) if self.missing else ()
        for library in (*self._fitting, *downloaded):
            for file in library.files or ():
                if _is_needed(file) and (path := Path(file.locate())).is_file():
                    yield str(file), path


def _is_needed(file: importlib.metadata.PackagePath) -> bool:
    """zstandard's second back end is for PyPy, and would be an eighth of the transfer."""
    return file.parts[0] != ".." and file.suffix not in (".pyc", ".pyi") and not file.match("zstandard/_cffi*")


def _installed(name: str) -> importlib.metadata.Distribution | None:
    return next(iter(importlib.metadata.distributions(name=name)), None)


def _tags_of(library: importlib.metadata.Distribution) -> set[tags.Tag]:
    lines = (library.read_text("WHEEL") or "").splitlines()
    return {tag for line in lines if line.startswith("Tag: ") for tag in tags.parse_tag(line[5:].strip())}


def _with_dependencies(wanted: list[Requirement], far: FarPlatform) -> Iterator[tuple[str, Requirement]]:
    seen: set[tuple[str, str]] = set()
    for requirement in wanted:
        yield (name := canonicalize_name(requirement.name)), requirement
        extras = [extra for extra in ("", *requirement.extras) if (name, extra) not in seen]
        seen.update((name, extra) for extra in extras)
        for needed in map(Requirement, (found.requires or ()) if extras and (found := _installed(name)) else ()):
            if not needed.marker or any(needed.marker.evaluate(far.markers(extra)) for extra in extras):
                wanted.append(needed)
