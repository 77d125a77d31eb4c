"""Opens the review, and writes and sends comments from outside it."""

from collections.abc import Awaitable, Callable

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.protocol.data import SCOPE_NAMES, ScopeName
from harness_tui.ui.commands.files import open_viewer
from harness_tui.ui.review import comments, decisions, navigation
from harness_tui.ui.review.screen import ReviewScreen
from harness_tui.ui.workbench import Workbench


def _scope(argument: str) -> tuple[ScopeName | None, str]:
    """Any word that names no scope names a branch."""
    if argument in SCOPE_NAMES:
        return argument, ""
    return ("branch", argument) if argument else (None, "")


def _open(bench: Workbench, load: Callable[[ReviewScreen], Awaitable[None]]) -> None:
    """The screen is built while the session makes the list."""

    async def load_or_close() -> None:
        try:
            await load(screen)
        except HarnessError:
            screen.finish(None)
            raise

    screen = ReviewScreen(bench)
    screen.work(load_or_close())
    bench.app.push_screen(screen)


def diff(bench: Workbench, argument: str) -> None:
    async def load(screen: ReviewScreen) -> None:
        await screen.open(*_scope(argument))
        await navigation.to_finding(screen)

    _open(bench, load)


def commit(bench: Workbench, _: str) -> None:
    _open(bench, decisions.begin_commit)


async def ask_reviewer(bench: Workbench, argument: str) -> None:
    await bench.call(requests.AskReviewer(*_scope(argument)))


async def send(bench: Workbench, remark: str) -> None:
    await comments.send(bench, bench.show, remark)


async def comment(bench: Workbench, _: str) -> None:
    viewer = open_viewer(bench)
    await comments.write(bench, bench.show, comments.at_cursor(viewer, viewer.path), viewer.page.text)
    bench.browser.refresh()


async def drop_comment(bench: Workbench, _: str) -> None:
    if not (found := open_viewer(bench).comment):
        raise HarnessError("Go to a comment first.")
    await bench.call(requests.DropComment(found.id))
    bench.browser.refresh()
