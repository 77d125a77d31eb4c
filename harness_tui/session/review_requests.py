"""Answers a client's requests about a review, and remembers which scope that client is looking at."""

from functools import partial
from typing import Any

from harness_tui.errors import HarnessError
from harness_tui.git.repository import Repository
from harness_tui.protocol import requests
from harness_tui.providers import HOW_TO_CONNECT
from harness_tui.review import comments, commit, commit_message, proof, revert, reviewed_files, reviewer, scopes
from harness_tui.session.session import Session


class ReviewRequests:
    def __init__(self) -> None:
        self._scope: scopes.Scope | None = None

    @property
    def scope(self) -> scopes.Scope:
        if not self._scope:
            raise HarnessError("The session was restarted. Open the review again.")
        return self._scope

    @property
    def uncommitted(self) -> scopes.GitScope:
        if not isinstance(scope := self.scope, scopes.GitScope) or scope.branch:
            raise HarnessError("Only uncommitted changes can be committed.")
        return scope

    async def answer(self, session: Session, request: requests.Request[Any]) -> object:
        workspace, journal = session.workspace, session.journal
        match request:
            case requests.OpenReview():
                await workspace.changes.record_jobs(before_change=False)
                self._scope = await scopes.load(workspace, journal.ledger, request.scope, request.branch)
                return request.reply(await reviewed_files.listing(workspace, journal, self._scope, request.path))
            case requests.ReadChanges():
                return request.reply(await reviewed_files.read(workspace, journal, self.scope, request))
            case requests.CloseReview():
                reviewed_files.looked(workspace, journal, request.seq)
            case requests.ListBranches():
                return request.reply(await scopes.branches(await Repository.open(workspace.sandbox)))
            case requests.MarkHunks():
                reviewed_files.mark(workspace, request)
            case requests.RevertHunks():
                await revert.revert(workspace, journal, self.scope, request)
            case requests.UndoRevert():
                return request.reply(await revert.take_back(workspace, journal))
            case requests.ListComments():
                return request.reply(await comments.located(workspace, journal.ledger, request.path))
            case requests.SaveComment():
                comments.save(workspace, journal, request.comment, request.file_text)
            case requests.DropComment():
                comments.drop(workspace, journal, [request.id])
            case requests.SendComments():
                await session.turns.send_comments(request.remark)
            case requests.AskReviewer():
                if not journal.choice.model:
                    raise HarnessError(HOW_TO_CONNECT)
                scope = await scopes.load(workspace, journal.ledger, request.scope, request.branch)
                reviewer.require_changes(scope)
                session.turns.start(partial(reviewer.review, scope=scope))
            case requests.Prove():
                session.turns.start(partial(proof.prove, taken_back=await proof.plan(workspace, journal)))
            case requests.ReadProof():
                return request.reply(await proof.shown(workspace, journal))
            case requests.ReadCommitMessage():
                return request.reply(commit_message.saved(workspace))
            case requests.SaveCommitMessage():
                commit_message.save(workspace, request.message)
            case requests.DraftMessage():
                draft = commit_message.draft(workspace, journal, session.model, self.uncommitted, request.hunks)
                return request.reply(await draft)
            case requests.Commit():
                commit_message.save(workspace, request.message)
                prepared = await commit.prepare(workspace, self.uncommitted, request.hunks, request.message)
                session.turns.start(partial(commit.commit, prepared=prepared))
                return request.reply(prepared.signs)
            case _:
                raise HarnessError(f"{type(request).__name__} is not a request that this session takes.")
        return None
