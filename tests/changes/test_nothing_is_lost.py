"""Whatever existed before one of this program's own operations can be restored afterwards."""

import re
import subprocess

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from harness_tui.changes.backups.blobs import BlobStore
from harness_tui.changes.backups.history import WorkspaceHistory
from harness_tui.changes.snapshot import baseline_update
from harness_tui.changes.watch import touched_paths
from harness_tui.errors import HarnessError
from harness_tui.fs import disk
from harness_tui.paths import workspace_state
from harness_tui.preview import changed_files
from harness_tui.protocol import requests
from harness_tui.sandbox import read_tree
from tests.support.model import bash, call
from tests.support.world import tree

LIMIT = 2000  # Stands in for the size past which a file is not read or backed up.
START = f"""mkdir -p d/e out ro; echo out/ > .gitignore; seq 9 > a; seq 10 19 > d/b; echo built > out/x; echo r > ro/r
seq {LIMIT} > big; seq 2 {LIMIT} > d/e/big; ln d/b twin; echo outside > ../store; ln ../store linked; chmod a-w ro"""
PATHS = "a big twin linked d d/b d/e d/e/big out out/x out/y ro ro/r ro/new n n/m"
NAMES = st.sampled_from(PATHS.split())
# Each `@` becomes a number of its own, so that no content is made twice.
SCRIPTS = st.builds(
    str.format,
    st.sampled_from(
        [
            "mv {0} {1}",
            "mv {0} {1}",
            "mkdir -p {0}",
            "rm -rf {0}",
            "rm -f {0}; echo @ > {0}",
            "sed -i '1s/$/ @/' {0}",
            "sed -i '$s/$/ @/' {0}",
            f"rm -f {{0}}; seq @ 9999 | head -c {2 * LIMIT} > {{0}}",
            "ln {0} {1}",
            "ln -sn {0} {1}",
            "[ ! -d {0} ] || chmod a-w {0}",
        ]
    ),
    NAMES,
    NAMES,
)
STEPS = st.one_of(
    st.tuples(st.sampled_from(["command", "auto", "person"]), st.lists(SCRIPTS, min_size=1, max_size=3).map("; ".join)),
    st.tuples(st.sampled_from(["write", "delete"]), NAMES),
    st.tuples(st.sampled_from(["undo", "undo", "redo", "apply", "restore"]), st.just("")),
)


def contents(*folders):
    return {data for folder in folders for _, data in tree(folder).values() if isinstance(data, bytes)}


def backed_up_contents(folder):
    backups = BlobStore(workspace_state(str(folder)))
    history = WorkspaceHistory(backups)
    found = {b"".join(backups.pieces(file.blob)) for entry in history.entries() for file in history.backed_up(entry)}
    backups.close()
    return found


@pytest.mark.usefixtures("confinement", "unprivileged")
@pytest.mark.parametrize("sandbox", ["local", "memory"])
def test_no_mix_of_changes_and_undoing_loses_any_content(world, monkeypatch, sandbox):
    for module in (disk, changed_files, read_tree, baseline_update, touched_paths):
        monkeypatch.setattr(module, "MAX_FILE", LIMIT)
    monkeypatch.setattr(baseline_update, "SMALL", LIMIT)

    def run(session, what, argument):
        if what in ("undo", "redo", "apply", "restore"):
            rows = session.call(requests.ListBackups()) if what == "restore" else []
            try:
                plan = session.plan(what, backup_id=rows[-1].id if rows else "")
            except HarnessError as error:
                assert "nothing to" in str(error) or "No backup starts" in str(error)
                return None
            return session.call(requests.Restore(plan.token))
        session.call(requests.Switch(mode="auto" if what == "auto" else "all"))
        tools = {"write": call("write", path=argument, content=f"tool {len(world.model.requests)}")}
        tools["delete"] = call("delete", path=argument)
        (told,) = session.results(tools.get(what) or bash(argument))
        assert "unexpectedly" not in told
        assert not re.search("could not be (applied|backed up|saved)", told)
        return None

    # Each example takes a session, so shrinking one would take minutes.
    @settings(max_examples=max(settings().max_examples // 40, 15), phases=[Phase.generate])
    @given(st.lists(STEPS, min_size=3, max_size=9))
    def holds(steps):
        disk.erase(str(world.folder))
        disk.erase(str(world.state))
        disk.erase(str(world.root / "store"))
        world.folder.mkdir()
        world.shell(START)
        session = world.session("all", sandbox=sandbox)
        place = world.folder if sandbox == "local" else world.state / f"sessions/{session.id}/sandbox/copy"
        for number, (what, argument) in enumerate([*steps, ("undo", ""), ("redo", ""), ("apply", "")]):
            argument = argument.replace("@", str(100 + number))
            before, state = contents(world.folder, place), tree(place)
            if what == "person":
                subprocess.run(["sh", "-c", argument], cwd=world.folder, capture_output=True)
                continue
            run(session, what, argument)
            assert before <= contents(world.folder, place) | backed_up_contents(world.folder)
            if what in ("auto", "write", "delete") and tree(place) != state:
                # What is known exactly is taken back exactly, and done again exactly.
                after = tree(place)
                assert (run(session, "undo", "").complete, tree(place)) == (True, state)
                assert (run(session, "redo", "").complete, tree(place)) == (True, after)
            assert world.read("../store") == "outside\n"
        before = contents(world.folder, place)
        session.close()
        assert before <= contents(world.folder) | backed_up_contents(world.folder)
        assert not list(world.folder.rglob(".harness-*"))

    holds()
