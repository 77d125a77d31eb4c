"""Reviewing changes, and taking them back or applying them. Each shows its diff first."""

from harness_tui.errors import HarnessError
from harness_tui.protocol import requests
from harness_tui.ui.dialogs.picker import Option, Picker, among
from harness_tui.ui.dialogs.review import Review
from harness_tui.ui.workbench import Workbench


async def restore(bench: Workbench, action: requests.RestoreAction, path: str = "") -> None:
    plan = await bench.call(requests.PlanRestore(action, path=path))
    ticks = action == "apply"
    keys = [("y", "apply the ticked files" if ticks else action)]
    if answer := await bench.show(Review(plan.title, plan.files, keys, plan.warning, ticks)):
        every = not ticks or len(answer.chosen) == sum(not file.conflict for file in plan.files)
        await bench.call(requests.Restore(plan.token, None if every else answer.chosen))


async def diff(bench: Workbench, _: str) -> None:
    while True:
        files = await bench.call(requests.ListChanges())
        keys = [("Enter", "open"), ("r", "revert")] if files else []
        if bench.status.is_copy:
            keys.append(("a", "apply"))
        answer = await bench.show(Review("Changed in this session", files, keys))
        if answer is None:
            return
        if answer.key == "enter":
            bench.go_to("viewer")
            await bench.browser.open(answer.path)
            return
        await restore(bench, "revert" if answer.key == "r" else "apply", answer.path)


async def rewind(bench: Workbench, _: str) -> None:
    messages = await bench.call(requests.ListMessages())
    if not messages:
        raise HarnessError("There is no message to go back to.")
    picked = await bench.show(
        Picker("Rewind to before which message?", among([Option(m, m[1][:300]) for m in messages]))
    )
    if not picked:
        return
    seq, text = picked.value
    plan = await bench.call(requests.PlanRestore("rewind", seq))
    keys = [("b", "both"), ("f", "files"), ("c", "conversation")]
    if not (answer := await bench.show(Review(plan.title, plan.files, keys, plan.warning))):
        return
    if answer.key != "c" and plan.files:
        await bench.call(requests.Restore(plan.token))
    if answer.key != "f":
        await bench.call(requests.RewindTalk(seq))
        bench.composer.put_back(text)
