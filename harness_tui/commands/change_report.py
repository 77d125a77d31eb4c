"""Tells the model which files a command has changed."""

from harness_tui.git.refs import belongs_to_git
from harness_tui.journal.journal import Journal
from harness_tui.policy.paths import is_cache
from harness_tui.project.generated_files import GeneratedFiles
from harness_tui.protocol import events
from harness_tui.protocol.data import MAX_TITLE, Version
from harness_tui.sandbox.base import BaseSandbox
from harness_tui.text import one_line, parents, some

_MOST = 30


class ChangeReport:
    def __init__(self, journal: Journal, sandbox: BaseSandbox, title: str) -> None:
        self._history, self._generated, self._title = journal.history, GeneratedFiles(sandbox), title[:MAX_TITLE]
        self._reported = len(self._history)

    def take(self) -> str:
        """A line on the changes that have been recorded since the last call, or ""."""
        recorded, self._reported = self._history[self._reported :], len(self._history)
        sides: dict[str, tuple[Version | None, Version | None]] = {}
        output = set[str]()
        for event in (event for event in recorded if isinstance(event, events.Changed) and event.call == self._title):
            output.update(f"{folder}/" for folder in event.built if not is_cache(folder))
            for change in (change for change in event.files if not change.is_folder):
                sides[change.path] = sides.get(change.path, (change.before,))[0], change.after
        names = []
        for path, (before, after) in sorted(sides.items()):
            if before == after or belongs_to_git(path) or is_cache(path):
                continue
            if "/" in path and self._generated.fold(path) == "output":
                output.add(f"{path.rpartition('/')[0]}/")
            else:
                names.append(path + (" (deleted)" if not after else "" if before else " (new)"))
        names += (
            folder for folder in sorted(output) if not any(f"{above}/" in output for above in parents(folder[:-1]))
        )
        return f"\n[It changed {one_line(some(names, _MOST))}.]" if names else ""
