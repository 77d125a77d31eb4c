"""Reads the package managers' settings, for the folders and certificates that they name."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from harness_tui.fs.disk import small_file
from harness_tui.policy.credentials import is_plain
from harness_tui.policy.package_managers import MANAGERS, PackageManager

_NAME = re.compile(r"\$([\w-]+)")
_SETTING = re.compile(r"""^[ \t]*<?([\w.-]+)[ \t]*[=:>][ \t]*["']?([^"'<\n]*[^"'<\s])""", re.MULTILINE)
_NAMES_CERTIFICATES = re.compile(r"cert|ca_?(file|info|bundle)|ssl_verify", re.IGNORECASE)
_JAVAS_CERTIFICATES = re.compile(r"javax\.net\.ssl\.trustStore=(\S+)")


def _expanded(template: str, values: Mapping[str, str]) -> str:
    """An absolute path, or else empty."""
    if found := _NAME.match(template):
        name = found[1]
        value = values.get(name) or values.get(name.upper() if "_" in name else name, "")
        template = value and value.split(":")[0].replace("${user.home}", "~") + template[found.end() :]
    path = os.path.expanduser(template)
    return os.path.normpath(path) if os.path.isabs(path) else ""


class ToolSettings:
    """The person's settings as they are now. A project's own cannot move a folder, since a command can write them."""

    def __init__(self, env: Mapping[str, str], workspace: str) -> None:
        self._workspace = workspace
        usual = {"XDG_CACHE_HOME": "~/.cache", "XDG_CONFIG_HOME": "~/.config"}
        self._env = usual | {name: value for name, value in env.items() if value}
        paths = {path for manager in MANAGERS.values() for path in self.files_of(manager)}
        self.files = {path: data for path in sorted(paths) if (data := small_file(path)) is not None}

    def files_of(self, manager: PackageManager, with_project: bool = False) -> Iterator[str]:
        """Its settings files, which may not exist."""
        for template in manager.settings:
            if template.startswith(("~", "/", "$")):
                path = _expanded(template, self._env)
                yield from glob.glob(path) if "*" in template else filter(None, [path])
            elif with_project:
                yield os.path.join(self._workspace, template)

    def folder(self, templates: Iterable[str], manager: PackageManager | None = None) -> str:
        """The first of these paths that applies."""
        texts = (os.fsdecode(self.files.get(path, b"")) for path in (self.files_of(manager) if manager else ()))
        values = dict(setting for text in texts for setting in _SETTING.findall(text)) | self._env
        paths = (self._above(one[2:]) if one.startswith("^/") else _expanded(one, values) for one in templates)
        return next(filter(None, paths), "")

    def _above(self, name: str) -> str:
        with contextlib.suppress(OSError):
            if os.stat(self._workspace).st_dev != Path.home().stat().st_dev:
                return next(
                    (str(path) for above in Path(self._workspace, name).parents if (path := above / name).is_dir()), ""
                )
        return ""

    def for_commands(self, column: Callable[[PackageManager], Mapping[str, str]]) -> dict[str, str]:
        """A column of the table, with the stores' paths filled in."""

        def filled(text: str, manager: PackageManager) -> str:
            named = (store for store in manager.stores if f"{{{store.name}}}" in text)
            return text.format_map({store.name: self.folder(store.paths, manager) for store in named})

        return {name: filled(text, manager) for manager in MANAGERS.values() for name, text in column(manager).items()}

    def certificates(self) -> list[str]:
        """The files of authorities that any tool is told to trust. One that holds a key is not among them."""
        of_project = (path for manager in MANAGERS.values() for path in self.files_of(manager, True))
        texts = [os.fsdecode(small_file(path) or b"") for path in set(of_project)]
        settings = [*self._env.items(), *(setting for text in texts for setting in _SETTING.findall(text))]
        named = {_expanded("$name", {"name": value}) for name, value in settings if _NAMES_CERTIFICATES.search(name)}
        folder = self.folder(["$SSL_CERT_DIR"])
        own = "\n".join([*self._env.values(), *map(os.fsdecode, self.files.values())])
        found = [path for path in named if path and not path.startswith("/etc/") and is_plain(".pem", small_file(path))]
        return [*found, *filter(None, [folder]), *_JAVAS_CERTIFICATES.findall(own)]
