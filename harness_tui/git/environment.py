"""Adds settings to git's environment that limit which programs a repository may start.

A repository's own settings can name programs, and whoever wrote the repository chose them. Git runs none of those
unless the person has asked for something that needs them, such as a commit. The person's global settings are trusted.
"""

import re
from collections.abc import Callable, Mapping

_COUNT = "${GIT_CONFIG_COUNT:-0}"
_NUMBERED = re.compile(r"GIT_CONFIG_(COUNT|KEY_\d+|VALUE_\d+)")
_SAFE_SETTINGS = {
    "core.fsmonitor": "false",
    "core.hooksPath": "/dev/null",
    "diff.ignoreSubmodules": "dirty",
    "status.submoduleSummary": "false",
    "safe.bareRepository": "explicit",
}
_NAMES_PROGRAM = (
    r"^(core\.(fsmonitor|sshcommand)|diff\.external|diff\..*\.(command|textconv)|filter\..*\.(clean|smudge|process)"
    r"|gpg\.(.*\.)?program|remote\..*\.uploadpack)$"
)
_TOO_OLD = "this repository has a filter, and only git 2.31 or later can turn that off"
_HARMLESS_VALUE = "^(true|false|git-lfs (clean|smudge|filter-process)[a-z %-]*)$"


def add_setting(name: str, value: str) -> str:
    """A shell command that adds one setting to those in the environment. Both arguments are shell words."""
    pair = f'"GIT_CONFIG_KEY_{_COUNT}"={name} "GIT_CONFIG_VALUE_{_COUNT}"={value}'
    return f"export {pair} GIT_CONFIG_COUNT=$(({_COUNT} + 1))"


# Shell commands. With SAFE, git starts no hook, takes no optional lock and downloads no missing object.
SAFE = "; ".join(
    ["export GIT_OPTIONAL_LOCKS=0 GIT_NO_LAZY_FETCH=1", *(add_setting(*pair) for pair in _SAFE_SETTINGS.items())]
)
# In another locale, a pattern would not match a name that holds an invalid byte. Git exits with 129 if it is too old
# to tell a setting's scope, and is then taken to have a filter.
LIST_PROGRAMS = f"""{{ LC_ALL=C git config --show-scope --name-only --get-regexp '{_NAMES_PROGRAM}' '!{_HARMLESS_VALUE}'
[ $? != 129 ] || echo 'local filter.*'; }} | LC_ALL=C sed -nE 's/^(local|worktree).//p'"""
DISABLE_FILTERS = f"""set -f; IFS='\n'; for _name in $({LIST_PROGRAMS}); do case $_name in filter.*)
  {add_setting('"$_name"', "")}; {add_setting('"${_name%.*}.required"', "false")}
  [ "$(git config core.hooksPath)" = /dev/null ] || {{ echo "{_TOO_OLD}" >&2; exit 1; }};;
esac; done; set +f; unset IFS"""


def with_settings(
    env: Mapping[str, str], settings: Mapping[str, str], drops: Callable[[str, str], bool] = lambda *_: False
) -> dict[str, str]:
    """A copy of `env` that gives git `settings` too. `drops` picks earlier settings to remove."""
    given = range(int(count) if (count := env.get("GIT_CONFIG_COUNT", "")).isdigit() else 0)
    pairs = [(env.get(f"GIT_CONFIG_KEY_{number}", ""), env.get(f"GIT_CONFIG_VALUE_{number}", "")) for number in given]
    pairs = [*(pair for pair in pairs if not drops(*pair)), *settings.items()]
    made = {name: value for name, value in env.items() if not _NUMBERED.fullmatch(name)}
    for number, pair in enumerate(pairs):
        made[f"GIT_CONFIG_KEY_{number}"], made[f"GIT_CONFIG_VALUE_{number}"] = pair
    return made | {"GIT_CONFIG_COUNT": str(len(pairs))}
