"""Says whether a `read:` rule lets a path outside the workspace be read, and which rule to offer if none does."""

import posixpath

from harness_tui.paths import from_home, holds_private, is_own
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.intents import ReadRule
from harness_tui.policy.paths import Place, is_protected, is_secret
from harness_tui.policy.shell.words import literal_pattern
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import parents


def _may_be_allowed(place: Place) -> bool:
    is_hidden = any(map(is_secret, (place.real, f"{place.real}/file", posixpath.basename(place.named))))
    # A search of a folder reads all that is in it.
    is_private = is_own(place.real) or holds_private(place.real) or is_protected(place.real)
    is_private |= place.real.startswith(("/proc/", "/dev/"))
    return place.relative is None and not (is_hidden or is_private)


async def look_up(sandbox: BaseSandbox, place: Place, rules: FileRules) -> ReadRule:
    if not _may_be_allowed(place):
        return ReadRule()
    if rules.readable.strictest([place.real, f"{place.real}/"]):
        return ReadRule(allows=True)
    return ReadRule(offered=await _rule_for(sandbox, place))


async def _rule_for(sandbox: BaseSandbox, place: Place) -> str:
    """One for the repository around the path, or else for its folder. Never for all of the home folder."""
    above = [f"/{folder}" for folder in reversed(parents(f"{place.real[1:]}/"))]
    stats = await sandbox.stats([place.real, *(f"{folder}/.git" for folder in above)])
    (home,) = await sandbox.resolve(["~"])
    is_file = place.real in stats and stats[place.real].kind == "file"
    repositories = [folder for folder in above if f"{folder}/.git" in stats]
    for folder in [*repositories[:1], *above[is_file : is_file + 1]] if place.real in stats else ():
        if folder.count("/") > 1 and not f"{home}/".startswith(f"{folder}/") and not holds_private(folder):
            return f"read:{literal_pattern(from_home(folder))}/*"
    return f"read:{literal_pattern(from_home(place.real))}" if is_file else ""
