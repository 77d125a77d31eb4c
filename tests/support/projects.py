"""Four real projects, fetched from this machine's package registries, with the commands that people run in them."""

import glob
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from tests.support.engines import lack

OWN_ENV = dict(os.environ)  # From before any test has changed it, since it says how to reach the registries.


class Project(NamedTuple):
    fetch: Callable[[Path], None]
    install: str
    check: str  # Compiles it, and runs its tests.
    ignored: str


def _unpacked(folder, download, within=""):
    with tempfile.TemporaryDirectory() as scratch:
        subprocess.run(download, cwd=scratch, env=OWN_ENV, check=True, capture_output=True)
        subprocess.run(["tar", "xf", *os.listdir(scratch), "--no-same-owner"], cwd=scratch, check=True)
        (top,) = glob.glob(f"{scratch}/*/")
        shutil.copytree(Path(top, within), folder, symlinks=True, dirs_exist_ok=True)


def _click(folder):
    _unpacked(folder, [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "click", "click==8.1.7"])


def _qs(folder):
    _unpacked(folder, ["npm", "pack", "qs@6.11.2"])
    # The others are for linting and publishing, and would triple the time.
    others = ["@ljharb/eslint-config", "aud", "eclint", "eslint", "evalmd", "npmignore", "nyc", "safe-publish-latest"]
    unwanted = ["scripts.prepublish", "scripts.prepack", *(f"devDependencies.{name}" for name in others)]
    subprocess.run(["npm", "pkg", "delete", *unwanted], cwd=folder, check=True)


def _lz4(folder):
    _unpacked(folder, ["npm", "pack", "lz4@0.6.5"], "deps/lz4")


def _semver(folder):
    """From Debian's librust-semver-dev, which also brings its dependencies."""
    crates = "/usr/share/cargo/registry"
    lack([f"Debian's librust-{name}-dev" for name in ("semver", "serde") if not glob.glob(f"{crates}/{name}-1*")])
    shutil.copytree(max(glob.glob(f"{crates}/semver-1*")), folder, dirs_exist_ok=True)
    (folder / ".cargo").mkdir()
    sources = f'[source.crates-io]\nreplace-with = "debian"\n[source.debian]\ndirectory = "{crates}"\n'
    # Incremental builds name their folders at random, and the warnings would be cut from a tool's result.
    build = '[build]\nincremental = false\nrustflags = ["--cap-lints", "allow"]\n'
    (folder / ".cargo/config.toml").write_text(sources + build)


def small_python(folder):
    """idna, installed as editable."""
    _unpacked(folder, [sys.executable, "-m", "pip", "download", "--no-deps", "--no-binary", "idna", "idna==3.7"])
    (folder / ".gitignore").write_text(".venv/\n__pycache__/\n")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder / ".venv"], check=True)
    install = [sys.executable, "-m", "pip", "--python", folder / ".venv/bin/python", "install", "-e", folder]
    subprocess.run(install, env=OWN_ENV, check=True, capture_output=True)


def small_node(folder):
    """minimist, with the runner of its tests."""
    _unpacked(folder, ["npm", "pack", "minimist@1.2.8"])
    (folder / ".gitignore").write_text("node_modules/\n")
    install = "npm pkg delete devDependencies scripts && npm install --no-audit --no-fund --save-dev tape@4.13.3"
    subprocess.run(["bash", "-c", install], cwd=folder, env=OWN_ENV, check=True, capture_output=True)


def rust_programs():
    """Their own folder, since rustup's stand-ins for them need the real home folder."""
    return subprocess.check_output(["rustc", "--print", "sysroot"], env=OWN_ENV, text=True).strip() + "/bin"


PROJECTS = {
    "Python": Project(
        _click,
        "python3 -m venv .venv && .venv/bin/pip install -q -e . pytest==7.4.4",
        # Its usual temporary folder is above the workspace when a test runs it, and so cannot be written.
        "t=$(mktemp -d); trap 'rm -r $t' EXIT; "
        ".venv/bin/python -m compileall -q src && .venv/bin/pytest -q --basetemp $t",
        ".venv/ *.egg-info/ __pycache__/ .pytest_cache/",
    ),
    "Node": Project(
        _qs,
        "npm install --no-audit --no-fund",
        "npm run dist && npx tape 'test/**/*.js' | tail",
        "node_modules/",
    ),
    "C": Project(
        _lz4,
        "",
        # The rest of what its tests print is speeds and compressed bytes.
        "set -o pipefail; make CFLAGS=-O1 lz4 && make CFLAGS=-O1 check 2>&1 | grep -a -e '^cc ' -e '^ ---- '",
        "*.o",
    ),
    "Rust": Project(
        _semver,
        "cargo vendor -q --respect-source-config",
        "cargo test --features serde --tests -- --test-threads 1",
        "target/",
    ),
}


def fetch(name, folder):
    PROJECTS[name].fetch(folder)
    (folder / ".gitignore").write_text("\n".join([*PROJECTS[name].ignored.split(), ""]))


def install(name, folder):
    """Fetches it and its dependencies."""
    fetch(name, folder)
    subprocess.run(["bash", "-c", PROJECTS[name].install], cwd=folder, env=OWN_ENV, check=True, capture_output=True)
