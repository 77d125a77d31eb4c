"""Gives each key of the review its function."""

from collections.abc import Awaitable, Callable, Container

from textual import events

from harness_tui.protocol.data import SCOPE_NAMES
from harness_tui.ui import actions
from harness_tui.ui.actions import CommitKey, ReviewKey
from harness_tui.ui.dialogs.help import help_dialog
from harness_tui.ui.review import decisions, navigation
from harness_tui.ui.review.changes import FOLD, Changes
from harness_tui.ui.review.frame import Frame

Handler = Callable[[Frame, Changes], Awaitable[object] | None]


def _split(frame: Frame, _: Changes) -> None:
    frame.view.split = not frame.view.is_split
    frame.redraw()


def _whole(frame: Frame, _: Changes) -> None:
    frame.view.is_whole = not frame.view.is_whole
    frame.redraw()


def _apply(frame: Frame, _: Changes) -> None:
    if frame.bench.status.is_copy:
        frame.finish(None)
        frame.bench.do(actions.LAND if frame.bench.status.is_task else actions.APPLY)


_HANDLERS: dict[ReviewKey | CommitKey, Handler] = {
    ReviewKey.KEEP: lambda frame, changes: decisions.keep(frame, changes, whole_file=False),
    ReviewKey.KEEP_FILE: lambda frame, changes: decisions.keep(frame, changes, whole_file=True),
    ReviewKey.REVERT: lambda frame, changes: decisions.revert(frame, changes, whole_file=False),
    ReviewKey.REVERT_FILE: lambda frame, changes: decisions.revert(frame, changes, whole_file=True),
    ReviewKey.UNDO: decisions.undo_revert,
    ReviewKey.COMMENT: decisions.comment,
    ReviewKey.SELECT: lambda frame, _: frame.view.toggle_selection(),
    ReviewKey.DROP: decisions.drop_comment,
    ReviewKey.SEND: decisions.send,
    ReviewKey.PROVE: lambda frame, _: frame.prove(),
    ReviewKey.COMMIT: lambda frame, _: decisions.begin_commit(frame),
    ReviewKey.NEXT_HUNK: lambda frame, changes: navigation.to_hunk(frame, changes, 1),
    ReviewKey.PREVIOUS_HUNK: lambda frame, changes: navigation.to_hunk(frame, changes, -1),
    ReviewKey.NEXT_FILE: lambda frame, changes: navigation.to_file(frame, changes, 1),
    ReviewKey.PREVIOUS_FILE: lambda frame, changes: navigation.to_file(frame, changes, -1),
    ReviewKey.NEXT_COMMENT: lambda frame, changes: navigation.to_comment(frame, changes, 1),
    ReviewKey.PREVIOUS_COMMENT: lambda frame, changes: navigation.to_comment(frame, changes, -1),
    ReviewKey.FIND: navigation.find_file,
    ReviewKey.OPEN: navigation.enter,
    ReviewKey.SPLIT: _split,
    ReviewKey.WHOLE: _whole,
    ReviewKey.RELOAD: lambda frame, _: frame.reload(),
    ReviewKey.APPLY: _apply,
    ReviewKey.HELP: lambda frame, _: frame.ask(
        help_dialog(frame.bench.app.settings.keys, (actions.IN_A_REVIEW, actions.IN_A_COMMIT))
    ),
    CommitKey.TICK: lambda frame, changes: decisions.tick(frame, changes, whole_file=False),
    CommitKey.TICK_FILE: lambda frame, changes: decisions.tick(frame, changes, whole_file=True),
    CommitKey.ALL: lambda frame, changes: decisions.tick_all(frame, changes, only_seen=False),
    CommitKey.KEPT: lambda frame, changes: decisions.tick_all(frame, changes, only_seen=True),
    CommitKey.COMMIT: decisions.commit,
}
_SCOPES = {str(number): name for number, name in enumerate(SCOPE_NAMES, 1)}


class ReviewScreen(Frame):
    def _hinted(self) -> list[tuple[ReviewKey | CommitKey, str]]:
        moves = [ReviewKey.NEXT_HUNK, ReviewKey.NEXT_FILE]
        keys: list[ReviewKey | CommitKey] = [ReviewKey.KEEP, ReviewKey.REVERT, ReviewKey.COMMENT, *moves]
        words: dict[ReviewKey | CommitKey, str] = {}
        if self.view.is_committing:
            keys = [*CommitKey, *moves]
        elif comment := self.view.comment:
            keys = [
                *([ReviewKey.KEEP] if comment.is_finding else []),
                ReviewKey.COMMENT,
                ReviewKey.DROP,
                ReviewKey.NEXT_COMMENT,
            ]
            words = {ReviewKey.COMMENT: "edit"}
        elif self.path == FOLD:
            keys = [ReviewKey.OPEN, ReviewKey.PREVIOUS_FILE]
        if not self.view.is_committing:
            status = self.bench.status
            keys.append(ReviewKey.SEND if status.comments else ReviewKey.APPLY if status.is_copy else ReviewKey.COMMIT)
            keys += [ReviewKey.PROVE, ReviewKey.HELP] if self.proof else [ReviewKey.HELP]
        return [(key, words.get(key, key.hint)) for key in keys]

    def show_hints(self, off: Container[str] = ()) -> None:
        self.hints = [(actions.label(key.keys[0]), word) for key, word in self._hinted()]
        self.hints.append(("Esc", "back" if self.view.is_committing else "close"))
        super().show_hints()

    def action_close(self) -> None:
        view = self.view
        if view.anchor_row is None and not view.is_committing:
            self.finish(None)
            return
        view.is_committing = view.is_committing and view.anchor_row is not None
        self.redraw()

    def pressed(self, event: events.Key) -> None:
        tables = (CommitKey, ReviewKey) if self.view.is_committing else (ReviewKey,)
        key = next((key for table in tables for key in table if event.key in key.keys), None)
        if event.key in ("q", "ctrl+g"):
            self.finish(None)
        elif event.key in _SCOPES:
            self.view.is_committing = False
            self.work(navigation.to_scope(self, _SCOPES[event.key]))
        elif key and self.changes:
            if job := _HANDLERS[key](self, self.changes):
                self.work(job)
        elif self.view.scroll_by_key(event.key):
            self.show_hints()
