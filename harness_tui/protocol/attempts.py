"""Makes the launches of several attempts at one prompt, and ranks them."""

import itertools
import os
from collections.abc import Iterable

from msgspec.structs import replace

from harness_tui.errors import UsageError
from harness_tui.protocol.data import Attempt, Card, Evidence, Launch
from harness_tui.text import count, title_of

MAX_ATTEMPTS = 16


def launches(task: Launch, wanted: str) -> list[Launch]:
    """The attempts take turns at the models that `task` names, with commas between them."""
    if not (wanted.isdecimal() and len(wanted) < 9 and 1 <= (total := int(wanted)) <= MAX_ATTEMPTS):
        raise UsageError(f"--attempts takes a number from 1 to {MAX_ATTEMPTS}.")
    if len(models := [name.strip() for name in task.model.split(",")]) > total:
        raise UsageError(f"That names {len(models)} models, so give --attempts {len(models)} or more.")
    group = os.urandom(4).hex()
    return [
        replace(task, model=model, title=title_of(f"Attempt {n}: {task.title}"), attempt=Attempt(group, n))
        for n, model in zip(range(1, total + 1), itertools.cycle(models))
    ]


def order(evidence: Evidence | None) -> tuple[int, ...]:
    """A key that sorts the best first. Where the goal passed from the start, doing nothing must not win."""
    found = evidence or Evidence()
    return not evidence, not found.files, not found.passed, not found.has_finished, found.lines


def ranked(attempt: Attempt | None, cards: Iterable[Card]) -> list[Card]:
    """Those of the cards that are attempts at the same prompt, best first."""
    group = attempt and attempt.group
    found = [(one, one.attempt.number) for one in cards if one.attempt and one.attempt.group == group]
    return [one for one, _ in sorted(found, key=lambda pair: (order(pair[0].evidence), pair[1]))]


def described(evidence: Evidence) -> str:
    if not evidence.files:
        return "changed nothing"
    unfinished = "" if evidence.has_finished or evidence.passed is False else " · did not finish"
    outcome = {True: "passes", False: "fails", None: "no goal to run"}[evidence.passed]
    if evidence.changed_tests:
        as_they_were = "" if evidence.passed is None else " with the tests as they were"
        outcome += f"{as_they_were} · changed {count(len(evidence.changed_tests), 'existing test file')}"
    return f"{outcome}{unfinished} · {count(evidence.lines, 'line')}"
