"""Knows the commands that only read from a service. A flag that is missing from a row makes the command ask."""

import re
from collections.abc import Mapping

from harness_tui.policy.shell.flags import Arguments, Flags, split
from harness_tui.policy.shell.parser import Command

_FORMAT = "repo: json: jq: template: "
_SEARCH = "state: author: assignee: label: limit: search: "
_GH = {
    "pr view": Flags("R:q:t:c", _FORMAT + "comments"),
    "pr list": Flags("R:q:t:s:A:a:l:L:S:B:H:d", _FORMAT + _SEARCH + "base: head: draft"),
    "pr checks": Flags("R:q:t:i:", _FORMAT + "required watch fail-fast interval:"),
    "pr diff": Flags("R:", "repo: name-only patch color:"),
    "pr status": Flags("R:q:t:c", _FORMAT + "conflict-status"),
    "issue view": Flags("R:q:t:c", _FORMAT + "comments"),
    "issue list": Flags("R:q:t:s:A:a:l:L:S:m:", _FORMAT + _SEARCH + "milestone: mention:"),
    "issue status": Flags("R:q:t:", _FORMAT),
    "run view": Flags("R:q:t:j:a:v", _FORMAT + "job: attempt: log log-failed verbose exit-status"),
    "run list": Flags("R:q:t:b:c:e:L:s:u:w:a", _FORMAT + "branch: commit: event: limit: status: user: workflow: all"),
    "run watch": Flags("R:i:", "repo: interval: exit-status compact"),
    "workflow list": Flags("R:q:t:aL:", _FORMAT + "all limit:"),
    "workflow view": Flags("R:r:y", "repo: ref: yaml"),
    "release list": Flags("R:q:t:L:", _FORMAT + "limit: exclude-drafts exclude-pre-releases"),
    "release view": Flags("R:q:t:", _FORMAT),
    "repo view": Flags("q:t:b:", "json: jq: template: branch:"),
    "label list": Flags("R:q:t:L:S:", _FORMAT + "limit: search:"),
    **dict.fromkeys(
        ("search code", "search commits", "search issues", "search prs", "search repos"),
        Flags("R:q:t:L:", _FORMAT + _SEARCH + "owner: language: sort: order:"),
    ),
}
_GH_API = Flags("X:H:f:q:t:i", "method: header: raw-field: jq: template: include paginate slurp silent")
_GIT = {
    "fetch": Flags("pqvtn", "all prune quiet verbose tags no-tags dry-run depth: deepen: unshallow"),
    "ls-remote": Flags("qht", "quiet heads branches tags refs symref exit-code"),
}
_HOW_TO_MERGE = "ff no-ff ff-only no-edit autostash no-autostash stat no-stat quiet verbose "
_MERGE = Flags("qvn", _HOW_TO_MERGE)
_PULL = Flags("pqvtnr", _HOW_TO_MERGE + "rebase no-rebase all prune tags no-tags")
_FETCHED = re.compile(r"(origin|upstream)/|FETCH_HEAD$|@\{u(pstream)?}$")
_REPOSITORY = re.compile(r"[\w.-]+/[\w.-]+")  # A third part would name another host.


def only_reads_online(command: Command) -> bool:
    words = command.words
    if command.assignments or len(words) < 2 or any(word.unknown for word in words):
        return False
    group = words[1].text
    if command.name == "gh" and group == "api":
        return _is_get(split(words[2:], _GH_API))
    if any(word.pattern for word in words):
        return False
    if command.name == "git" and group in _GIT:
        return _names_only_remote(split(words[2:], _GIT[group]))
    if command.name != "gh" or not (flags := _GH.get(" ".join(word.text for word in words[1:3]))):
        return False
    found = split(words[3:], flags)
    named = [*found.values("-R", "--repo"), *(found.operands if group == "repo" else ())]
    is_elsewhere = any("://" in word.text and not word.text.startswith("https://github.com/") for word in words)
    return not found.unknown and not is_elsewhere and all(_REPOSITORY.fullmatch(word.text) for word in named)


def _names_only_remote(found: Arguments) -> bool:
    """A remote by its name, and no refspec that would write a local branch."""
    remote, *refs = [word.text for word in found.operands] or ["origin"]
    return bool(re.fullmatch(r"\w[\w-]*", remote)) and not any(":" in ref for ref in refs) and not found.unknown


def _git(command: Command, flags: Mapping[str, Flags]) -> Arguments | None:
    words = command.words
    if command.name != "git" or command.assignments or any(word.unknown or word.pattern for word in words):
        return None
    return split(words[2:], flags[words[1].text]) if words[1:] and words[1].text in flags else None


def fetches(command: Command) -> bool:
    """Whether it is a `git fetch` or a `git pull` whose fetch only reads."""
    found = _git(command, {"fetch": _GIT["fetch"], "pull": _PULL})
    return bool(found and _names_only_remote(found))


def remote_of(command: Command) -> str:
    """The remote that a fetch names, if any."""
    found = _git(command, {**_GIT, "pull": _PULL})
    return found.operands[0].text if found and found.operands else ""


def merges_fetched(command: Command, line: list[Command]) -> bool:
    """Whether it pulls, or merges or rebases after a fetch on its line, or onto what an earlier fetch brought."""
    if not (found := _git(command, {"merge": _MERGE, "rebase": _MERGE})):
        return fetches(command) and command.words[1].text == "pull"
    is_fetched = any(map(fetches, line[: line.index(command)])) or any(_FETCHED.match(w.text) for w in found.operands)
    return is_fetched and not found.unknown and len(found.operands) <= 1


def is_pull(commands: list[Command], line: list[Command]) -> bool:
    return all(fetches(command) or merges_fetched(command, line) for command in commands)


def _is_get(found: Arguments) -> bool:
    """With a field and no method, `gh api` sends a POST."""
    methods = {word.text.upper() for word in found.values("-X", "--method")}
    if found.unknown or found.files or len(found.operands) != 1 or methods - {"GET"}:
        return False
    if found.has("-f", "--raw-field") and not methods:
        return False
    path, headers = found.operands[0].text, found.values("-H", "--header")
    plain_headers = all(re.match(r"(accept|x-github-api-version):", word.text, re.IGNORECASE) for word in headers)
    return plain_headers and "://" not in path and "*" not in path and path.strip("/") != "graphql"
