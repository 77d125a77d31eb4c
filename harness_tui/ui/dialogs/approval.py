"""The prompt: what would happen, and the keys to allow or deny it. Typing never answers it."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from typing import Literal, NamedTuple

from textual import events
from textual.widget import Widget

from harness_tui.clock import Clock
from harness_tui.protocol.data import Choice, Preview, Question
from harness_tui.text import count
from harness_tui.ui.actions import PromptKey as Key
from harness_tui.ui.actions import label
from harness_tui.ui.dialogs.dialog import Body, Dialog
from harness_tui.ui.drawing import cells, diff
from harness_tui.ui.drawing.sheets import Rows, Sheet, Stack, Verbatim, prose
from harness_tui.ui.timing import after
from harness_tui.ui.widgets.composer import TextBox
from harness_tui.ui.widgets.painted import set_titles

QUIET_SECONDS = 0.4
_LISTED = 200  # For each mark, so that many edits cannot hide one deletion.
_SUMMARY = {"predicted": "accent", "running": "accent", "complete": "success", "incomplete": "alarm"}
_UNLISTED = {"command": (Key.TERMINAL, Key.KEEP), "changes": (Key.KEEP,)}  # They work even if not shown.
_YES = {"changes": Key.KEEP.hint, "paused": "allow", "file": "apply", "access": "allow", "trust": "trust"}
_SCROLLS = {"up", "down", "pageup", "pagedown", "home", "end"}


class Outcome(NamedTuple):
    """Without a choice the question is put aside, and `text` is typing that belongs in the message box."""

    choice: Choice | None
    text: str = ""


def _effects(preview: Preview) -> tuple[list[Sheet], list[Sheet], list[Sheet]]:
    """The facts, the details below them, and where in those each file starts."""
    waiting = " · previewing…" if preview.state == "running" else ""
    facts: list[Sheet] = [prose(preview.summary + waiting, _SUMMARY[preview.state])] if preview.summary else []
    facts += [prose(warning, "warning", [("! ", "alarm")]) for warning in preview.warnings]
    places = defaultdict[str, Iterator[int]](itertools.count)
    listed = [file for file in preview.files if next(places[file.mark]) < _LISTED]
    more = len(preview.files) - len(listed)
    headings, indent = list(map(diff.heading, listed)), [("  ", "text")]
    facts.append(Rows(lambda width: [row for line in headings for row in cells.wrapped(line, width, first=indent)]))
    if more:
        facts.append(prose(f"  and {count(more, 'more file')}", "alarm"))
    details: list[Sheet] = []
    stops: list[Sheet] = []

    def section(title: str, sheet: Sheet) -> None:
        stops.append(
            Rows(lambda width: [cells.piece(cells.shown([(f"── {title} " + "─" * width, "muted")]), 0, width)])
        )
        details.extend((stops[-1], sheet))

    edited = [file for file in listed if file.edits]
    for file in edited:
        if file.mark != "D":
            section(file.path, diff.Diff(file, context=2))
    if preview.output:
        section("output", prose(preview.output, "text", at_words=False))
    for file in edited:
        if file.mark == "D":
            section(f"{file.path} (deleted)", diff.Diff(file))
    return facts, details, stops


def sheet_for(question: Question) -> Sheet:
    subject: list[Sheet] = [] if question.kind == "file" else [prose(question.subject, "bold")]
    if question.kind in ("command", "paused", "changes", "terminal", "trust"):
        subject = [Verbatim(question.subject, "toml" if question.kind == "trust" else "bash")]
    reason: list[Sheet] = [prose(f"Asks because: {question.reason}", "muted")] if question.reason else []
    reason += [prose(option, "text", [(f"{n} ", "heading")]) for n, option in enumerate(question.options, 1)]
    facts, details, stops = _effects(question.preview) if question.preview else ([], [], [])
    gap = [prose("")] if subject else []
    # A long command would push what it does out of sight, so then that comes first.
    is_long = question.subject.count("\n") > 8 or len(question.subject) > 700
    if is_long and len(question.preview.files if question.preview else ()) < 8:
        return Stack([*reason, *facts, *gap, *subject, *details], stops)
    return Stack([*subject, *gap, *reason, *facts, *details], stops)


class Approval(Dialog[Outcome]):
    """Made blank and ahead of time, and then opened for one question."""

    AUTO_FOCUS = ""

    def __init__(self, done: Callable[[Question, Outcome], None], clock: Clock) -> None:
        super().__init__("")
        self._clock = clock
        self.question = Question("command", "", "")
        self.body = Body(self)
        self._step: Literal["keys", "no", "edit", "yes", "always"] = "keys"
        self._may_be_typing = False
        self._done = done
        self._held = ""
        self._quiet_from = float("inf")
        self._keep_from = 0.0

    @property
    def room(self) -> int:
        return max(super().room - (9 if self.field else 0), 3)

    @property
    def armed(self) -> bool:
        return self._armed_at(self._clock.now())

    def _armed_at(self, moment: float) -> bool:
        return moment - self._quiet_from >= QUIET_SECONDS

    def _keeps_at(self, moment: float) -> bool:
        """A preview that has only just appeared has not been seen."""
        preview = self.question.preview
        return bool(preview and preview.can_keep) and moment - self._keep_from >= QUIET_SECONDS / 2

    def parts(self) -> list[Widget]:
        return [self.body]

    def open(self, question: Question, may_be_typing: bool) -> None:
        self.heading, self._may_be_typing = question.title, may_be_typing
        set_titles(self.box, self.heading)
        self.update(question)
        self.app.push_screen(self)
        # The quiet time counts from when it can be seen.
        self.call_after_refresh(lambda: self._wait_for_quiet(self._clock.now()))

    def _wait_for_quiet(self, since: float) -> None:
        self._quiet_from = since
        after(self, QUIET_SECONDS + 0.01, self.show_hints)
        self.show_hints()

    def finish(self, result: Outcome | None) -> None:
        """Reports at once, where Textual's callback would come after the next key."""
        if result and self.is_active:
            self.dismiss(result)
            self._done(self.question, result)

    def update(self, question: Question) -> None:
        self.question, self._keep_from = question, self._clock.now()
        if self._step != "always":
            self.body.show(sheet_for(question), keep_place=True)
            self.body.refresh(layout=True)
        if self.is_attached and question.preview and question.preview.can_keep:
            after(self, QUIET_SECONDS / 2 + 0.01, self.show_hints)
        self.show_hints()

    def _offered(self) -> dict[Key, str]:
        """The keys that the footer shows, each with its word for this question."""
        question = self.question
        if self._step == "always":
            return {key: key.hint for key in (Key.SESSION, Key.PROJECT)}
        if question.kind == "terminal":
            return {Key.DENY: "stop waiting for it"}
        if question.kind == "text":
            return {Key.TELL: "type an answer", Key.DENY: "skip", Key.PEEK: Key.PEEK.hint}
        words = {key: key.hint for key in Key if key not in (Key.SESSION, Key.PROJECT)}
        words[Key.APPROVE] = _YES.get(question.kind, Key.APPROVE.hint)
        if question.preview and not question.preview.files:
            words[Key.KEEP] = "use this output"
        left_out = {
            Key.KEEP: question.kind == "changes" or not question.takes("keep"),
            Key.TELL: question.kind == "trust",
            Key.ALWAYS: not question.takes("session"),
            Key.EDIT: not question.takes("edit"),
            Key.TERMINAL: not question.needs_terminal,
        }
        return {key: word for key, word in words.items() if not left_out.get(key)}

    def show_hints(self, off: Container[str] = ()) -> None:
        self.hints = [(label(key.key), word) for key, word in self._offered().items()]
        if self.field:
            self.hints = [("Enter", "run it" if self._step == "edit" else "send"), ("Ctrl+J", "new line")]
        if self._step != "keys":
            self.hints.append(("Esc", "back"))
        elif self.question.options:
            self.hints.insert(0, (f"1-{len(self.question.options)}", "choose"))
        waiting = [] if self._keeps_at(self._clock.now()) else [Key.KEEP.key]
        super().show_hints(waiting if self.armed else dict(self.hints))

    def _go(self, step: Literal["keys", "no", "edit", "yes", "always"]) -> None:
        question, self._step = self.question, step
        if self.field:
            self.field.remove()
        self.field = None
        if step in ("no", "edit", "yes"):
            # Made only now, since it takes as long as the rest of the prompt.
            hint = "Tell the model why, or what to do instead" if step == "no" else ""
            self.field = TextBox(hint, question.subject if step == "edit" else "")
            self.box.mount(self.field, after=self.body)
        self.set_focus(self.field)
        sheet = sheet_for(question)
        if step == "always":
            rules = [Verbatim(rule, "") for rule in question.rules]
            sheet = Stack(
                [prose("Always allow, without asking:\n"), *rules, prose(f"\n{question.caution}".rstrip(), "warning")]
            )
        self.body.show(sheet)
        self.body.refresh(layout=True)
        self.show_hints()

    def on_text_box_submitted(self, event: TextBox.Submitted) -> None:
        if self._step in ("no", "edit", "yes") and (event.text.strip() or self._step == "no"):
            self.finish(Outcome(self._step, event.text))

    def action_close(self) -> None:
        if self._step != "keys":
            self._go("keys")
        elif self.armed:
            self.finish(Outcome("no"))

    def _is_typing(self, event: events.Key) -> bool:
        """An early `y` or `n` is held until the next key shows whether it began a word. Other letters are words."""
        letter, armed = event.character if event.is_printable else None, self._armed_at(event.time)
        if not self._may_be_typing or letter is None:
            return False
        if letter in (Key.APPROVE.key, Key.DENY.key) and (not self._held or armed or letter == self._held):
            self._held = letter
            return False
        if self._held or not armed:
            self.finish(Outcome(None, self._held + letter))
            return True
        return False

    def pressed(self, event: events.Key) -> None:
        """A key is judged by when it was typed: it may have waited in a queue since before this prompt."""
        key = event.key
        if key in _SCROLLS:
            self.body.scroll_by_key(key)
        elif self._is_typing(event):
            pass
        elif not self._armed_at(event.time):
            self._wait_for_quiet(max(self._quiet_from, event.time))
        elif self._step == "keys" and key.isdigit() and 0 < int(key) <= len(self.question.options):
            self.finish(Outcome("yes", self.question.options[int(key) - 1]))
        else:
            self._answer(next((entry for entry in Key if entry.key == key), None), event)

    def _answer(self, key: Key | None, event: events.Key) -> None:
        kind, first_step = self.question.kind, self._step == "keys"
        unlisted = first_step and key in _UNLISTED.get(kind, ())
        if key is None or not (unlisted or key in self._offered()):
            self.body.scroll_by_key(event.key)
        elif key == Key.ALWAYS:
            self._go("always")
        elif key == Key.EDIT:
            self._go("edit")
        elif key == Key.TELL:
            self._go("yes" if kind == "text" else "no")
        elif key != Key.KEEP or self._keeps_at(event.time):
            self.finish(Outcome(key.choice))
