"""Decides when an open question takes the screen, and when it waits as a banner."""

import time
from typing import TYPE_CHECKING

from harness_tui.protocol import requests
from harness_tui.protocol.data import Question
from harness_tui.ui.widgets.composer import ECHO_SECONDS

if TYPE_CHECKING:
    from harness_tui.ui.screens.approval import Approval, Outcome
    from harness_tui.ui.screens.workbench import Workbench


class Asking:
    def __init__(self, bench: "Workbench") -> None:
        self._bench = bench
        self.question: Question | None = None
        self._prompt: Approval | None = None
        self._blank: Approval | None = None
        self._put_aside = ""
        self._answered = ""
        self._answered_at = -float(ECHO_SECONDS)
        self._for_terminal = False

    @property
    def is_waiting(self) -> bool:
        return self.question is not None and self._prompt is None and self.question.id != self._answered

    def prepare(self) -> "Approval":
        """Builds the next prompt while the model thinks."""
        from harness_tui.ui.screens.approval import Approval

        if self._blank is None:
            self._blank = Approval(self._closed)
            self._blank.mount_unseen()
        return self._blank

    def take(self, question: Question | None) -> None:
        is_new = question is not None and (self.question is None or question.id != self.question.id)
        self.question = question
        if self._prompt and question and not is_new:
            self._prompt.update(question)
        elif prompt := self._prompt:
            self._prompt = None
            self._bench.app.close_down_to(prompt)
        if question and question.kind == "terminal" and self._for_terminal:
            self._for_terminal, self._answered = False, question.id
            self._bench.start(self._run_in_terminal(question))
        elif question and is_new:
            self._bench.app.call_attention(question.title)
        self.offer()

    def offer(self, asked_for: bool = False) -> None:
        bench, question = self._bench, self.question
        free = question and not bench.composer.text and question.id != self._put_aside
        if question and self.is_waiting and bench.app.screen is bench and (asked_for or free):
            # A key that comes straight after an answer is a second answer, not the start of a message.
            answering = asked_for or time.monotonic() - self._answered_at < ECHO_SECONDS
            self._prompt, self._blank = self.prepare(), None
            self._prompt.open(question, bench.focused is bench.composer and not answering)
        bench.show_banner()

    def _closed(self, question: Question, outcome: "Outcome") -> None:
        bench, self._prompt = self._bench, None
        if outcome.choice:
            bench.composer.expect_echo({"yes": "y", "no": "n", "keep": "k"}.get(outcome.choice, ""))
            self._answered, self._answered_at = question.id, time.monotonic()
            self._for_terminal = outcome.choice == "terminal"
            bench.start(bench.call(requests.Answer(question.id, outcome.choice, outcome.text)))
        elif outcome.text:
            bench.composer.insert(outcome.text)
        else:
            self._put_aside = question.id
            files = [file.path for file in question.preview.files if file.mark != "A"] if question.preview else []
            if files and not files[0].endswith("/") and not files[0].startswith("/"):
                bench.start(bench.browser.open(files[0]))
            bench.go_to("viewer")
        self.offer()

    async def _run_in_terminal(self, question: Question) -> None:
        answer = requests.Answer(question.id, "no")
        try:
            argv = await self._bench.call(requests.TerminalCommand(question.subject))
            answer = requests.Answer(question.id, "yes", exit_code=self._bench.app.run_in_terminal(argv, pause=True))
        finally:
            await self._bench.call(answer)
