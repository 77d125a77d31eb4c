"""Starting, finding, naming and leaving sessions."""

import asyncio
import time
from pathlib import Path

from harness_tui.errors import HarnessError
from harness_tui.journal import export as exporting
from harness_tui.places import state_folder
from harness_tui.protocol import requests
from harness_tui.store import catalog
from harness_tui.text import count
from harness_tui.ui.screens.dialog import Choice, Prompt
from harness_tui.ui.screens.picker import Option, Picker, among
from harness_tui.ui.screens.workbench import Workbench


def detach(bench: Workbench, _: str) -> None:
    bench.app.exit(f"The session goes on. Come back with: harness-tui --resume {bench.attachment.link.session_id}")


async def quit_session(bench: Workbench, _: str) -> None:
    if bench.status.busy:
        keys = [("y", "stop it and quit"), ("d", "detach, and let it run")]
        answer = await bench.show(Choice("Quit?", "A turn is running.", keys))
        if answer == "d":
            detach(bench, "")
        if answer != "y":
            return
    answer = None
    has_copy = bench.status.is_copy and bench.status.started
    while has_copy and answer not in ("k", "x") and (number := await _unapplied(bench)):
        text = f"The copy has {count(number, 'changed file')} that the original does not."
        keys = [("a", "review and apply"), ("k", "quit, keep them for later"), ("x", "quit, discard them")]
        if (answer := await bench.show(Choice("Quit?", text, keys))) is None:
            return
        if answer == "a":
            from harness_tui.ui.commands.undoing import apply

            await apply(bench, "")
    bench.attachment.save_draft()
    await bench.call(requests.Quit(discard=answer == "x"))


async def _unapplied(bench: Workbench) -> int:
    """A sandbox that is slow or out of reach must not keep the person from quitting. Its work is then kept."""
    try:
        return await asyncio.wait_for(bench.call(requests.CountUnapplied()), 20)
    except (HarnessError, TimeoutError):
        return 0


async def new(bench: Workbench, _: str) -> None:
    await bench.attachment.switch_to(catalog.new_id(), bench.attachment.link.launch)


async def fork(bench: Workbench, _: str) -> None:
    await bench.attachment.switch_to(requests.Fork(), bench.attachment.resuming)
    bench.app.say("This is now the fork. /sessions goes back.")


async def pick(bench: Workbench, query: str) -> None:
    link = bench.attachment.link

    def option(summary: catalog.Summary) -> Option[catalog.Summary]:
        state = "this one" if summary.id == link.session_id else "running" if catalog.holder(summary.id) else ""
        when = time.strftime("%b %d %H:%M", time.localtime(summary.updated))
        return Option(summary, summary.title or "(no message)", " · ".join(filter(None, (state, when, summary.id))))

    while True:
        options = await asyncio.to_thread(lambda: [option(s) for s in catalog.sessions(link.launch.folder)])
        if not (
            picked := await bench.show(Picker("Sessions in this folder", among(options), query, removable="delete"))
        ):
            return
        chosen = picked.value
        if not picked.remove:
            if chosen.id != link.session_id:
                await bench.attachment.switch_to(chosen.id, bench.attachment.resuming)
            return
        copy = " It has a copy of the workspace whose unapplied changes go with it." * catalog.has_copy(chosen.id)
        if await bench.show(
            Choice("Delete this session?", f"“{chosen.title}” cannot be brought back.{copy}", [("y", "delete")])
        ):
            if chosen.id == link.session_id:
                raise HarnessError("This session is open. Start another with /new, then delete it.")
            await bench.attachment.end_other(chosen.id)
            await asyncio.to_thread(catalog.delete, chosen.id)


async def rename(bench: Workbench, title: str) -> None:
    current = catalog.summary(bench.attachment.link.session_id).title
    if title := title or await bench.show(Prompt("Rename this session", current)) or "":
        await bench.call(requests.Rename(title))
        bench.app.say(f"Renamed to “{title}”.")


async def export(bench: Workbench, name: str) -> None:
    session_id = bench.attachment.link.session_id
    path = (
        Path(bench.attachment.link.launch.folder, Path(name).expanduser())
        if name
        else state_folder("exports") / f"{session_id}.md"
    )
    text = await asyncio.to_thread(exporting.markdown, session_id)
    try:
        with path.open("x" if name else "w", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise HarnessError(f"{path} exists already. Give /export another name.") from None
    bench.tell(f"Exported to {path}")
