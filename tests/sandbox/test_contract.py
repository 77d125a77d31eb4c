"""The one suite that every sandbox passes."""

import asyncio
import os

import pytest

from harness_tui.background import wait_at_most
from harness_tui.errors import SandboxError
from harness_tui.files import Node, Query, same
from harness_tui.sandbox import Sandbox, create_memory_sandbox, create_sandbox
from harness_tui.sandbox.base import OutsideError
from harness_tui.sandbox.origin import Copy
from tests.support.files import put
from tests.support.sandboxes import ALL, on

ODD = ["a b", "é", "new\nline", "-dash", os.fsdecode(b"\xff"), "it's $(x) *"]


async def public_members(sandbox):
    assert isinstance(sandbox, Sandbox)
    assert await sandbox.read_file("src/a.txt") == "one\r\ntwo"
    assert await sandbox.exec("echo out; echo err >&2; echo more; cd /; exit 3") == {
        "stdout": "out\nerr\nmore\n",
        "exit_code": 3,
    }
    assert (await sandbox.exec("pwd -P"))["stdout"] == f"{sandbox.working_directory}\n"
    assert (await sandbox.exec("sleep 600 & read x || echo no input"))["stdout"] == "no input\n"
    with pytest.raises(FileNotFoundError):
        await sandbox.read_file("missing")


async def paths_are_confined(sandbox):
    await sandbox.exec("ln -s /etc/passwd out; ln -s /nowhere/x dangling; ln -s .. up; ln -s src/a.txt in")
    sibling = f"{sandbox.working_directory}-2/a"
    for path in (
        "..",
        "../x",
        "~/x",
        "/etc/passwd",
        sibling,
        "out",
        "dangling",
        "up/x",
        "missing/../out",
        "src/../../x",
    ):
        with pytest.raises(OutsideError):
            await sandbox.read_file(path)
    assert await sandbox.read_file("in") == await sandbox.read_file(f"{sandbox.working_directory}/src/../src/a.txt")


async def a_tangle_of_links_hides_no_way_out(sandbox):
    await sandbox.exec(
        "ln -s self self; ln -s grow/a grow; ln -s src/../round round; ln -s gone/../gap gap; ln -s self/../out past;"
        "ln -s out n0; ln -s src x0; for n in $(seq 50); do ln -s n$((n-1)) n$n; ln -s x$((n-1))/../x$((n-1)) x$n; done"
    )
    for path in ("self/../out", "past", "up/" + "x/" * 400, "n39", "n45", "x50/../out"):
        with pytest.raises(OutsideError):
            await sandbox.read_file(path)
    for path in ("self", "self/x", "grow", "round", "gap"):
        with pytest.raises(OSError, match=r"symbolic links|link loop|No such file"):
            await sandbox.read_file(path)


async def bytes_and_odd_names_round_trip(sandbox):
    data = bytes(range(256)) * 1000
    for name in ODD:
        await put(sandbox, f"odd/{name}", Node("file", 0o750, data))
        assert same(await sandbox.node(f"odd/{name}"), Node("file", 0o750, data))
    assert await sandbox.read("odd/é", 2, 255) == (b"\xff\0", len(data))
    assert {entry.name for entry in await sandbox.list_folder("odd")} == set(ODD)
    assert set(await sandbox.expand("odd/*")) == set((await sandbox.listing("odd")).files) == {f"odd/{n}" for n in ODD}
    batches = [batch async for batch in sandbox.read_many([f"odd/{name}" for name in ODD] + ["missing"])]
    assert {path: found for batch in batches for path, found in batch.items()} == {f"odd/{n}": data for n in ODD}
    for node in (
        Node("link", 0, b"src"),
        Node("folder", 0o700),
        Node("file", 0o600, b""),
        Node("link", 0, b"-x"),
        None,
    ):
        await put(sandbox, "odd/é", node)
        assert same(await sandbox.node("odd/é"), node)


async def links_and_special_files(sandbox):
    await sandbox.exec("echo old > hard; ln hard twin; mkfifo fifo; ln -s loop loop")
    await put(sandbox, "hard", Node("file", 0o644, b"new"))
    assert await sandbox.read_file("twin") == "new"
    for path, error in (("fifo", SandboxError), ("src", IsADirectoryError), ("loop", OSError)):
        with pytest.raises(error):
            await sandbox.read_file(path)
    with pytest.raises(SandboxError, match="holds other files"):
        await put(sandbox, "src", None)


async def ignore_rules_and_search(sandbox):
    await sandbox.exec(
        "mkdir -p out2/deep; echo two > out2/deep/x; echo two > x.log; printf 'out2/\\n*.log\\n' > .gitignore"
    )
    assert {entry.name for entry in await sandbox.list_folder("") if entry.ignored} >= {"out2", "x.log"}
    for _ in range(2):
        assert {"out2", "x.log", "out2/deep"} & (await sandbox.all_stats()).keys() == {"out2", "x.log"}
    assert "x.log" not in (await sandbox.listing()).files
    await sandbox.exec(": > .gitignore")
    assert "out2/deep/x" in (await sandbox.listing()).files
    found = await sandbox.grep(Query(r"(?:t\w+o|\d)", 9), ["src/a.txt", "x.log"])
    assert [(match.path, match.line, match.text) for match in found] == [("src/a.txt", 2, "two"), ("x.log", 1, "two")]


async def search_reads_every_saved_form(sandbox):
    text = "top\nend café\n"
    forms = {codec: text.encode(codec) for codec in ("utf-8", "utf-8-sig", "utf-16", "latin-1")}
    forms |= {"crlf": text.replace("\n", "\r\n").encode(), "cr": text.replace("\n", "\r").encode()}
    for name, data in forms.items():
        await put(sandbox, f"forms/{name}", Node("file", 0o644, data))
    files = sorted(f"forms/{name}" for name in forms)
    for pattern, line in (("^top", 1), ("end c", 2), ("café$", 2), ("top$", 1)):
        # Anchors do not see a bare CR, as the manual says.
        searched = [path for path in files if (pattern, path) != ("top$", "forms/cr")]
        found = await sandbox.grep(Query(pattern, 99), searched)
        assert [(m.path, m.line, m.text) for m in found] == [(p, line, text.split("\n")[line - 1]) for p in searched]


async def a_time_out_ends_the_whole_tree(sandbox):
    chunks = []
    script = "sh -c 'echo $$ > child; exec sleep 600' & until [ -s child ]; do sleep 0.1; done; echo early; wait"
    assert await sandbox.run(script, chunks.append, 3) is None
    assert b"".join(chunks) == b"early\n"
    await sandbox.exec("while grep -qs '^State:.[RSD]' /proc/$(cat child)/status; do sleep 0.1; done")


async def a_job_ends_or_is_stopped_and_the_next_command_runs(sandbox):
    chunks = []
    assert (await sandbox.run("echo served; exit 4", chunks.append, grace=0), b"".join(chunks)) == (4, b"served\n")
    job = asyncio.create_task(sandbox.run("echo $$ > job; exec sleep 600", chunks.append, grace=0))
    await sandbox.exec("until [ -s job ]; do sleep 0.1; done")
    job.cancel()
    await asyncio.wait([job])
    await sandbox.exec("while grep -qs '^State:.[RSD]' /proc/$(cat job)/status; do sleep 0.1; done")


async def other_programs_changes_are_seen(sandbox):
    changes = sandbox.watch(["", "src"])
    await anext(changes)
    await sandbox.exec("echo more >> src/a.txt")
    await wait_at_most(anext(changes), 30)
    await changes.aclose()


@on(*ALL, "worktree", "example", "hosted")
async def test_the_contract(world, spec):
    world.write("src/a.txt", "one\r\ntwo")
    sandbox = create_sandbox(world.folder)
    assert spec.startswith(sandbox.type)
    try:
        await public_members(sandbox)
        await paths_are_confined(sandbox)
        await a_tangle_of_links_hides_no_way_out(sandbox)
        await bytes_and_odd_names_round_trip(sandbox)
        await links_and_special_files(sandbox)
        await ignore_rules_and_search(sandbox)
        await search_reads_every_saved_form(sandbox)
        await a_time_out_ends_the_whole_tree(sandbox)
        await a_job_ends_or_is_stopped_and_the_next_command_runs(sandbox)
        await other_programs_changes_are_seen(sandbox)
    finally:
        await sandbox.stop()
    assert world.has("twin") == (not isinstance(sandbox, Copy))


async def test_memory_leaves_out_what_is_large_and_stop_removes_it(world):
    for name in (".venv/a", "src/__pycache__/a", ".git/HEAD", "src/a"):
        world.write(name)
    sandbox = create_memory_sandbox(world.folder)
    assert (os.listdir(sandbox.working_directory), os.listdir(f"{sandbox.working_directory}/src")) == (["src"], ["a"])
    await sandbox.stop()
    assert not os.path.exists(sandbox.working_directory)
