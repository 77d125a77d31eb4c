"""Moving between panes, and hiding or zooming them."""

from harness_tui.ui.workbench import Workbench


async def next_pane(bench: Workbench, _: str) -> None:
    if bench.focused is bench.composer and bench.composer.word != bench.composer.offered_for:
        with bench.holding_keys():  # Tab has come before the completions that it is meant for.
            await bench.input.complete()
    if bench.focused is bench.composer and bench.composer.is_offering:
        bench.composer.accept()
        return
    # The chat's history is only worth a stop once there is some.
    skipped = bench.panes.hidden if bench.transcript.entries else bench.panes.hidden | {"chat"}
    skipped = skipped if bench.panes.has_file else skipped | {"viewer"}
    stops = [stop for stop in bench.stops if stop == bench.bar.scope or stop not in skipped]
    bench.go_to(stops[(stops.index(bench.bar.scope) + 1) % len(stops)])


def toggle_tree(bench: Workbench, _: str) -> None:
    if bench.files.display:
        if not bench.panes.is_single and not bench.panes.has_drawer:
            bench.panes.hidden.add("tree")
        bench.go_to("message" if bench.bar.scope == "tree" else bench.bar.scope)
    else:
        bench.panes.hidden.discard("tree")
        bench.go_to("tree")


def toggle_viewer(bench: Workbench, _: str) -> None:
    bench.panes.hidden ^= {"viewer"}
    bench.go_to("message")


def zoom(bench: Workbench, _: str) -> None:
    bench.panes.zoomed = not bench.panes.zoomed
    bench.on_resize()
