"""The one approval of `/pr`, which shows the request's text with the commits that would be pushed."""

from harness_tui.protocol import requests
from harness_tui.protocol.data import Preview
from harness_tui.ui.dialogs.dialog import WideKeyDialog
from harness_tui.ui.dialogs.note import NoteDialog
from harness_tui.ui.render.approval import Effects
from harness_tui.ui.render.sheets import Stack, prose
from harness_tui.ui.workbench import Workbench

_KEYS = [("y", "push and open"), ("e", "edit the text"), ("t", "push in my terminal")]


async def open_request(bench: Workbench, _: str) -> None:
    async with bench.session.visit(bench.session.id) as session:
        bench.app.say("Drafting the pull request…")
        plan = await session.call(requests.PlanPullRequest())
        text = plan.text
        while bench.session.id == session.link.session_id:
            effects = Effects(
                Preview("predicted", summary=plan.summary, warnings=plan.warnings, git=plan.effects), lambda _: []
            )
            title, _, body = text.strip().partition("\n")
            parts = [prose(title, "bold"), prose(f"{body}\n"), *effects.facts, *effects.details]
            key = await bench.show(WideKeyDialog("Open this pull request?", Stack(parts, effects.stops), _KEYS))
            if key == "e":
                about = prose("The first line is the title.", "muted")
                text = await bench.show(NoteDialog("The pull request's text", about, text, "done")) or text
                continue
            if key:
                if in_terminal := key == "t" or plan.signs:
                    bench.approvals.lend_terminal()
                await session.call(requests.OpenPullRequest(text, in_terminal))
            return
