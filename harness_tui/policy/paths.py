"""Classifies resolved paths as inside or outside the workspace, secret, or protected."""

import fnmatch
import posixpath
import re
from typing import NamedTuple

_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}


class Place(NamedTuple):
    named: str
    real: str
    relative: str | None  # From the workspace. None for a path outside.

    @property
    def path(self) -> str:
        return self.relative or self.real


def _any_of(patterns: list[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)), re.IGNORECASE)


SECRET_NAMES = (  # noqa: SIM905
    ".env .env.* .env-* *.env .envrc id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p12 *.pfx *.jks *.keystore "
    "*.ppk .netrc _netrc .npmrc .pypirc .pgpass .git-credentials .htpasswd credentials credentials.json "
    "credentials.toml secrets.json secrets.yaml secrets.yml secrets.toml service-account*.json *.tfstate *.tfvars"
).split()
PUBLIC_NAMES = ["*.example", "*.sample", "*.template", "*.dist", "*.pub", "example.env", "sample.env"]
SECRET_FOLDERS, DOCKER_LOGINS = (".ssh", ".aws", ".gnupg", ".kube"), ".docker/config.json"
_SECRET_NAME, _PUBLIC_NAME = _any_of(SECRET_NAMES), _any_of(PUBLIC_NAMES)
_SECRET_FOLDER = re.compile(
    rf"(^|/)(({'|'.join(map(re.escape, SECRET_FOLDERS))})(/|$)|{re.escape(DOCKER_LOGINS)}$)", re.IGNORECASE
)
_FIND_TESTS = [*(f"-iname '{name}'" for name in SECRET_NAMES), *(f"-path '*/{name}/*'" for name in SECRET_FOLDERS)]
FIND_SECRETS = rf"\( {' -o '.join(_FIND_TESTS)} -o -path '*/{DOCKER_LOGINS}' \)"  # For `find`. Matches slightly more.
# Folders of which only these parts are protected, because they can make code run later.
PROTECTED_INSIDE = {
    ".harness": ("config.toml", "hooks"),
    ".claude": ("settings.json", "settings.local.json", "hooks"),
    ".vscode": ("tasks.json", "mcp.json"),
    ".cursor": ("mcp.json",),
}
_INSIDE = "|".join(re.escape(f"{folder}/{part}") for folder, parts in PROTECTED_INSIDE.items() for part in parts)
_PROTECTED = re.compile(
    r"(^|/)(\.git(/(.*/)?(config|config\.worktree|commondir|hooks(/.*)?|info/attributes))?|\.husky(/.*)?|\.envrc"
    rf"|({_INSIDE})(/.*)?|\.mcp\.json|\.harness|\.config/harness-tui(/.*)?|\.local/state/harness-tui(/.*)?"
    r"|\.bashrc|\.bash_profile|\.profile|\.zshrc|\.gitconfig)$",
    re.IGNORECASE,
)


# The names at which a search for protected files can stop.
LEADS_TO_PROTECTED = frozenset(
    {".git", ".husky", ".envrc", ".mcp.json", ".bashrc", ".bash_profile", ".profile", ".zshrc", ".gitconfig"}
).union(PROTECTED_INSIDE)


def inside(root: str, resolved: str) -> str | None:
    """The path from `root` to `resolved`, or None if it lies outside. Compares whole parts, never a prefix."""
    base, parts = ([part for part in posixpath.normpath(path).split("/") if part] for path in (root, resolved))
    return "/".join(parts[len(base) :]) or "." if parts[: len(base)] == base else None


def is_cache(path: str) -> bool:
    return not _CACHES.isdisjoint(path.split("/"))


def is_secret(path: str) -> bool:
    name = path.rpartition("/")[2]
    # This runs on every file of a workspace, and few have a hidden folder above them.
    in_folder = "/." in f"/{path}" and _SECRET_FOLDER.search(path)
    return bool((_SECRET_NAME.match(name) or in_folder) and not _PUBLIC_NAME.match(name))


def is_protected(path: str) -> bool:
    return bool(_PROTECTED.search(path))


def in_git_folder(path: str) -> bool:
    return "/.git/" in f"/{path.lower()}/"


def concern(place: Place, writes: bool, is_plain: bool = False) -> str:
    """Why a path needs approval in every mode but `all`. A plain file was found to hold no secret."""
    named, _, relative = place
    if relative is None:
        return f"{named} is outside the workspace" + (", where undo does not reach" if writes else "")
    if writes and (is_protected(relative) or is_protected(named)):
        return f"{relative} can make code run later"
    if is_plain:
        return f"{relative} decides which registries or certificates are trusted" if writes else ""
    if is_secret(relative) or is_secret(posixpath.basename(named)):
        return f"{relative} may hold secrets"
    return ""
