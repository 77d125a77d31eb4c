import ast
import re
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
OURS = {"harness_tui", "tests", "scripts", "benchmarks"}


def plain(name):
    return re.match(r"[\w.-]+", name)[0].lower().replace("_", "-")


def imports(folder):
    for path in (ROOT / folder).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield node.module


@pytest.mark.parametrize("folder", sorted(OURS))
def test_all_that_is_imported_is_declared(folder):
    extra = [] if folder == "harness_tui" else PROJECT["optional-dependencies"]["dev"]
    declared, providers = set(map(plain, PROJECT["dependencies"] + extra)), packages_distributions()
    imported = {name.partition(".")[0] for name in imports(folder)} - OURS - sys.stdlib_module_names
    assert [name for name in imported if declared.isdisjoint(map(plain, providers[name]))] == []


def test_a_library_whose_private_parts_are_used_is_listed_and_held_to_one_minor_version():
    listed = set(re.findall(r"`(\w+)`", re.search("# Private parts.*", (ROOT / "pyproject.toml").read_text())[0]))
    assert {name.partition(".")[0] for name in imports("harness_tui") if "._" in name} <= listed
    bounds = {plain(line): re.findall(r"(\d+)\.(\d+)", line) for line in PROJECT["dependencies"]}
    for name in listed - sys.stdlib_module_names:
        (major, minor), upper = bounds[name]
        assert upper == (major, str(int(minor) + 1)), name
