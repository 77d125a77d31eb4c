"""Reads the package managers' settings, for the folders and certificates that they name."""

import contextlib
import glob
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from harness_tui.encoding import decode
from harness_tui.fs.disk import small_file
from harness_tui.policy.credentials import is_plain
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.package_managers import MANAGERS, PackageManager

_NAME = re.compile(r"\$([\w-]+)")
_SETTING = re.compile(r"""^[ \t]*<?([\w.-]+)[ \t]*[=:>][ \t]*["']?([^"'<\n]*[^"'<\s])""", re.MULTILINE)
_NAMES_CERTIFICATES = re.compile(r"cert|ca_?(file|info|bundle)|ssl_verify", re.IGNORECASE)
_JAVAS_CERTIFICATES = re.compile(r"javax\.net\.ssl\.trustStore=(\S+)")


@lru_cache(maxsize=64)
def _settings_in(data: bytes) -> list[tuple[str, str]]:
    return _SETTING.findall(re.sub(r"<!--.*?-->|\r", "\n", decode(data) or "", flags=re.DOTALL)) if data else []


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

    def __init__(self, env: Mapping[str, str], workspace: str, denied: FileRules | None = None) -> None:
        self._denied = denied
        self._workspace = workspace
        usual = {"XDG_CACHE_HOME": "~/.cache", "XDG_CONFIG_HOME": "~/.config"}
        self._env = usual | {name: value for name, value in env.items() if value}
        paths = {path for manager in MANAGERS.values() for path in self.files_of(manager)}
        self._files = {path: data for path in sorted(paths) if (data := small_file(path)) is not None}
        self.shown = {path: data for path, data in self._files.items() if not self.is_denied(path)}

    def is_denied(self, path: str) -> bool:
        return bool(self._denied and (self._denied.covering(path) or self._denied.covers_all_in(path)))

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
        files = (self._files.get(path, b"") for path in (self.files_of(manager) if manager else ()))
        values = dict(setting for data in files for setting in _settings_in(data)) | self._env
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
        """The files of authorities that any tool is told to trust, and the person's own trust store for Java."""
        own = [*self._env.items(), *(setting for data in self._files.values() for setting in _settings_in(data))]
        paths = {path for manager in MANAGERS.values() for path in self.files_of(manager, True)} - self._files.keys()
        of_project = (setting for path in paths for setting in _settings_in(small_file(path) or b""))
        # A command can write the project's settings, so those must not name just any file with a certificate in it.
        settings = [*own, *(setting for setting in of_project if setting[1].endswith((".pem", ".crt", ".cer")))]
        named = {_expanded("$name", {"name": value}) for name, value in settings if _NAMES_CERTIFICATES.search(name)}
        found = [path for path in named if path and not path.startswith("/etc/") and is_plain(".pem", small_file(path))]
        found += _JAVAS_CERTIFICATES.findall(" ".join(map("=".join, own)))
        return [
            path
            for path in (*found, self.folder(["$SSL_CERT_DIR"]))
            if os.path.isabs(path) and not self.is_denied(path)
        ]
