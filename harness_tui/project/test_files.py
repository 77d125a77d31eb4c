"""Tells a project's tests, and the settings that decide which of them run, from its other files."""

import contextlib
import json
import posixpath
import re

from harness_tui.encoding import decode
from harness_tui.files import Change, Node
from harness_tui.policy.paths import is_cache

_TEST = re.compile(
    r"(?:^|/)(?:[Tt]ests?|specs?|__tests__|__snapshots__|__mocks__|testdata|e2e|cypress)/"
    r"|(?:^|/)(?:tests?|test[_-][^/]*|[^/]*[._-](?:test|tests|spec)|[^/]*[a-z](?:Test|Tests|Spec))\.[\w.]+$"
)
_CHECKS = re.compile(r"(?<![a-z])(?:(?:run)?tests?|checks?|verify|ci|goal)(?![a-z])[^/]*$")
_SETTINGS = re.compile(
    r"conftest\.py|pytest\.(?:ini|toml)|tox\.ini|(?:jest|vitest|playwright)\.config\.\w+|\.mocharc\.\w+"
)
_RECIPE_FILES = ("Makefile", "GNUmakefile", "makefile", "justfile", "Justfile")
_TEST_RECIPE = re.compile(r"^(?:[\w-]*(?:test|check|verify)[\w-]*|ci)\b[^:\n]*:.*(?:\n+[ \t].*)*", re.MULTILINE)


def is_test(path: str, command: str) -> bool:
    """A script such as check.sh is a test only if the command that runs the tests names it."""
    return bool(_TEST.search(path) or (path in command and _CHECKS.search(path))) and not is_cache(path)


def may_hold_settings(path: str) -> bool:
    name = posixpath.basename(path)
    return name in ("package.json", "pyproject.toml", *_RECIPE_FILES) or bool(_SETTINGS.fullmatch(name))


def changes_settings(change: Change) -> bool:
    name = posixpath.basename(change.path)
    return may_hold_settings(name) and _settings_in(name, change.before) != _settings_in(name, change.after)


def _settings_in(name: str, node: Node | None) -> object:
    import tomllib

    text = decode(node.data or b"") or "" if node else ""
    if name in _RECIPE_FILES:
        return _TEST_RECIPE.findall(text)
    with contextlib.suppress(ValueError, AttributeError):
        if name == "pyproject.toml":
            return tomllib.loads(text).get("tool", {}).get("pytest")
        if name == "package.json":
            package = json.loads(text or "{}")
            scripts = {key: line for key, line in package.get("scripts", {}).items() if "test" in key}
            return scripts, package.get("jest"), package.get("mocha")
    return text
