"""Serves `/pr`: shows what would be pushed with a drafted text, and then pushes it and opens the request."""

import asyncio
import contextlib
import os
import re
import shlex
from functools import partial
from pathlib import Path

from harness_tui.agent.user_commands import run_for_person
from harness_tui.approval import git_effects
from harness_tui.commands.job import ShellCommand
from harness_tui.errors import HarnessError
from harness_tui.files import digest
from harness_tui.git.repository import Repository
from harness_tui.paths import write_private
from harness_tui.protocol import requests
from harness_tui.protocol.data import GitEffect, PullRequestPlan
from harness_tui.review import commit_message, forges
from harness_tui.review.forges import Push
from harness_tui.sandbox.worktree.sandbox import WorktreeSandbox
from harness_tui.session import task_commits
from harness_tui.session.session import Session
from harness_tui.store import catalog
from harness_tui.text import clean_output, count, slug, some
from harness_tui.tools.base import Turn

_DRAFT = (
    "Write a pull request for this change: a title of at most 72 characters, an empty line, and a short body in "
    "Markdown that says what changes and why. Answer with that text alone."
)
_REST = "(its uncommitted changes, under the title)"
_ONLY_LINK = "Gives you the link that git prints, since neither gh nor glab is installed"


def _unsent(session: Session, push: Push) -> Path:
    """Holds the text of a request for that branch until it has been opened."""
    return catalog.folder_of(session.journal.id) / f"pull-request-{digest(os.fsencode(push.branch))[:8]}"


async def _find(session: Session) -> tuple[Repository, Push]:
    workspace = session.workspace
    if workspace.origin and not isinstance(workspace.sandbox, WorktreeSandbox):
        raise HarnessError(
            f"A {workspace.sandbox.type} copy has no branch to push. Land it, and use /pr in your folder."
        )
    repo = await Repository.open(workspace.in_place.sandbox)
    to = await forges.target_of(repo, prefers_current=bool(workspace.origin))
    if isinstance(copy := workspace.sandbox, WorktreeSandbox):
        planned = await asyncio.to_thread(_as_if_committed, copy)
        tip, own = planned.base, planned.commits
        warning = await task_commits.persons_lines(workspace, session.journal, planned.with_persons_lines)
    else:
        tip, own, warning = repo.head, [], await _left_out(repo)
    known = f"refs/remotes/{to.base_remote}/{to.base}" if to.base else f"--remotes={to.base_remote}"
    earlier = await repo.commits(tip, "--not", known) if repo.has_commits else []
    if not (titles := (*(one.title for one in reversed(own)), *(line.partition(" ")[2] for line in earlier))):
        advice = "" if workspace.origin else " Commit your work with /commit first."
        raise HarnessError(f"There is no commit that {to.base or to.base_remote} lacks.{advice}")
    branch = copy.branch.name if isinstance(copy, WorktreeSandbox) else repo.branch
    if not branch or branch == to.base:
        branch = slug(titles[-1]) or "changes"
    return repo, Push(to, branch, tip, own[-1].tree if own else tip, titles, (warning,) if warning else ())


def _as_if_committed(copy: WorktreeSandbox) -> task_commits.ReplayedBranch:
    copy.branch.fetch("HEAD")
    paths = copy.branch.uncommitted()
    return task_commits.plan_branch(copy, copy.branch.with_uncommitted(paths, _REST) if paths else copy.branch.tip())


async def _left_out(repo: Repository) -> str:
    paths = [*await repo.differences("diff", repo.head), *await repo.untracked()]
    return f"Not committed, and so not pushed: {some(paths, 6)}." if paths else ""


async def plan(session: Session) -> tuple[Push, PullRequestPlan]:
    repo, push = await _find(session)
    to, unsent = push.to, _unsent(session, push)
    base = to.base and await repo.ask("merge-base", push.tip, f"refs/remotes/{to.base_remote}/{to.base}")
    changed = await repo.differences("diff-tree", "-r", base or await repo.empty_tree(), push.tree)
    files = await git_effects.files_of(repo, changed)
    text, warnings = unsent.read_text() if unsent.exists() else "", push.warnings
    try:
        titles = [title for title in reversed(push.titles) if title != _REST]
        draft = partial(commit_message.describe, session.workspace, session.journal, session.model, repo, files)
        text = text or await draft(titles, _DRAFT)
    except HarnessError as error:
        warnings += (f"The text was not drafted. {error}",)
    sent = f"Pushes {count(len(push.titles), 'commit')} to {push.branch} on {to.remote}, which is {to.url}"
    effects = git_effects.in_order([GitEffect(sent, git_effects.listed(push.titles), files)])
    into = f" into {to.base}" if to.base else ""
    opens = f"Opens a pull request{into} with {to.programs[0]}" if to.programs else _ONLY_LINK
    signs = bool(session.workspace.origin) and await task_commits.signs(session.workspace)
    text = text or next(iter(titles), session.journal.summary.title)
    return push, PullRequestPlan(text, opens, effects, warnings, signs)


async def start(session: Session, shown: Push | None, request: requests.OpenPullRequest) -> None:
    if not shown:
        raise HarnessError("The session was restarted. Type /pr again.")
    if not request.text.strip():
        raise HarnessError("A pull request needs a title.")
    write_private(_unsent(session, shown), request.text.encode(errors="replace"))
    repo, push = await _find(session)
    if push != shown:
        raise HarnessError("The work has changed since that was shown, so nothing was pushed. Type /pr again.")
    session.turns.start(partial(_push_and_open, session, repo, push, request))


async def _push_and_open(
    session: Session, repo: Repository, push: Push, request: requests.OpenPullRequest, turn: Turn
) -> None:
    in_place, journal, to = session.in_place(turn), turn.journal, push.to
    link = forges.link_in(await _push(turn, in_place, repo, push, request))
    address, said = "", ""
    for program in to.programs:
        command = ShellCommand(forges.creating(program, to, push.branch, request.text), title="Open a pull request")
        ended = await run_for_person(in_place, program, request.text.strip().partition("\n")[0], command)
        if ended.status == "ok" or not forges.is_for_another_host(ended.output):
            address, said = forges.outcome(program, ended.status == "ok", ended.output)
            break
    if address or not said:
        _unsent(session, push).unlink()
    if not address and link:
        said = f"{said or 'No pull request was opened.'} You can open it at {link}"
    said = said or "No pull request was opened, and the server gave no link to open one."
    journal.note(f"Pushed {push.branch} to {to.remote}. {said}", "info" if address else "warning", for_model=True)
    journal.live.update(pull_request=address or link or journal.live.status.pull_request)


async def _push(turn: Turn, in_place: Turn, repo: Repository, push: Push, request: requests.OpenPullRequest) -> str:
    """Returns what git printed, which goes through a file since the command may run in the person's terminal."""
    to, copy, script, source = push.to, turn.workspace.sandbox, "", push.tip
    if isinstance(copy, WorktreeSandbox):
        title, pushed = request.text.strip().partition("\n")[0], f"refs/remotes/{to.remote}/{push.branch}"
        script, source = (await task_commits.prepare_branch(turn, copy, title, pushed))[1], f"refs/heads/{push.branch}"
    follows = ["--set-upstream"] if push.branch == repo.branch else []
    refspec = f"{f'refs/heads/{push.branch}' if follows else source}:refs/heads/{push.branch}"
    log = shlex.quote(f"{repo.git_folder}/harness-push")
    pushing = shlex.join(["git", "push", *follows, "--", to.remote, refspec])
    script += f"\n{pushing} > {log} 2>&1; code=$?; cat {log}; exit $code"
    subject = f"{push.branch} to {to.remote}"
    try:
        ended = await run_for_person(
            in_place, "push", subject, ShellCommand(script, title=f"Push {subject}"), request.in_terminal
        )
    finally:
        if isinstance(copy, WorktreeSandbox):
            await asyncio.to_thread(copy.branch.note_published, copy.branch.tip())
    output = ended.output
    with contextlib.suppress(HarnessError):
        output = clean_output(os.fsdecode(await repo.git.script(f"cat {log} && rm {log}", compares_files=False)))
    if ended.status != "ok":
        may_need_terminal = not request.in_terminal and re.search("denied|could not read|Host key", output)
        hint = " If git has to ask you something, answer /pr with t." if may_need_terminal else ""
        raise HarnessError(forges.push_failure(to, push.branch, turn.workspace.secrets.blank(output)) + hint)
    return output
