"""Works out where a branch is pushed, and opens its pull request with the person's own `gh` or `glab`."""

import re
import shlex
from typing import NamedTuple

from harness_tui.approval.push_prediction import usual_remote
from harness_tui.errors import HarnessError
from harness_tui.git.repository import Repository
from harness_tui.text import bounded

_SIGNED_OUT = re.compile(r"auth login|HTTP 401|401 (Unauthorized|\{)")
_EXISTS = re.compile(r"already exists")
_OTHER_HOST = re.compile(r"known git(hub|lab) host|correspond to the G\w+_HOST", re.IGNORECASE)
_NOT_FAST_FORWARD = re.compile(r"\((non-fast-forward|fetch first)\)")


class PushTarget(NamedTuple):
    remote: str
    url: str  # Without a password.
    base_remote: str  # Another than `remote`, if that is a fork.
    base: str  # The branch to merge into. Empty if nothing that was fetched tells.
    programs: tuple[str, ...]  # Those that are installed, the likelier first.


class Push(NamedTuple):
    to: PushTarget
    branch: str  # On the remote.
    tip: str  # The last commit that is pushed as it is.
    tree: str
    titles: tuple[str, ...]  # Of all the request's commits, latest first.
    warnings: tuple[str, ...]


async def target_of(repo: Repository, prefers_current: bool) -> PushTarget:
    """With `prefers_current`, the request goes to the branch that is checked out, if the remote has it."""
    remotes, remote = (await repo.ask("remote")).split(), await usual_remote(repo, repo.branch)
    if not remotes:
        raise HarnessError("This repository has no remote to push to. Add one with `git remote add origin URL`.")
    remote = remote if remote in remotes else remotes[0]
    url = re.sub(r"(https?://)[^/]*@", r"\1", await repo.ask("remote", "get-url", "--push", "--", remote))
    base_remote = "upstream" if "upstream" in remotes else remote
    default = await repo.ask("symbolic-ref", "-q", f"refs/remotes/{base_remote}/HEAD")
    names = [default.removeprefix(f"refs/remotes/{base_remote}/"), "main", "master", "trunk", "develop", repo.branch]
    names = [repo.branch, *names] if prefers_current else names
    known = [name for name in names if name and await repo.commit_named(f"refs/remotes/{base_remote}/{name}")]
    order = ("glab", "gh") if "gitlab" in await repo.ask("remote", "get-url", "--", base_remote) else ("gh", "glab")
    programs = [name for name in order if await repo.git.ask_script(f"command -v {name}", compares_files=False)]
    return PushTarget(remote, url, base_remote, next(iter(known), ""), tuple(programs))


def creating(program: str, to: PushTarget, branch: str, text: str) -> str:
    title, _, body = text.strip().partition("\n")
    if program == "glab":
        words = ["glab", "mr", "create", "--yes", f"--source-branch={branch}", f"--description={body.strip() or title}"]
        return shlex.join([*words, f"--title={title}", *([f"--target-branch={to.base}"] if to.base else [])])
    owner = re.split(r"[/:]", to.url.rstrip("/"))[-2] + ":" if to.base_remote != to.remote else ""
    words = ["gh", "pr", "create", f"--head={owner}{branch}", f"--title={title}", f"--body={body.strip()}"]
    return shlex.join([*words, *([f"--base={to.base}"] if to.base else [])])


def push_failure(to: PushTarget, branch: str, output: str) -> str:
    if _NOT_FAST_FORWARD.search(output):
        cause = f"{branch} there has commits that this one lacks. Merge them in first, or delete that branch there"
    else:
        lines = (line.strip() for line in output.splitlines() if not line.startswith(("hint:", "To ")))
        cause = bounded(" ".join(filter(None, lines)), 600).rstrip(".")
    return f"The push to {to.remote} failed, so no pull request was opened: {cause}."


def link_in(output: str) -> str:
    """The last address that a server or a program printed."""
    return str(next(reversed(re.findall(r"https?://[^\s\"']+", output)), ""))


def is_for_another_host(output: str) -> bool:
    return bool(_OTHER_HOST.search(output))


def outcome(program: str, succeeded: bool, output: str) -> tuple[str, str]:
    """The request's address if there is one, and what to tell the person."""
    if succeeded:
        return link_in(output), f"Opened the pull request {link_in(output)}"
    if _EXISTS.search(output):
        address = link_in(output) if program == "gh" else ""
        return address, f"The branch has a pull request already, which now holds these commits. {address}".strip()
    if _SIGNED_OUT.search(output):
        return "", f"{program} is not signed in. Run `{program} auth login`, and then /pr again."
    return "", f"{program} could not open the pull request: {bounded(' '.join(output.split()), 600)}"
