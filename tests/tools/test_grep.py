import pytest

from tests.support.model import call
from tests.support.sandboxes import on


@pytest.fixture
def outside(world):
    for name in ("a.py", "sub/b.py", "sub/c.txt", ".env", "private/d.py"):
        world.write(f"../other/{name}", "needle\n")
    world.write("../other/wide.txt", "needle\n".encode("utf-16"))
    world.configure(f'rules.deny = ["file:{world.root}/other/private"]')
    return f"{world.root}/other"


@on("local", "memory", "ssh")
def test_an_approved_folder_outside_is_searched_but_for_its_secret_and_denied_files(world, spec, outside):
    world.model.calls_all(
        call("grep", pattern="needle", path="../other" if spec != "memory" else outside),
        call("grep", pattern="needle", path=outside, glob="sub/*.py"),
    )
    session = world.session("ask")
    session.send()
    assert session.approval().subject == outside
    session.answer("yes")
    session.answer("yes")
    session.finish()
    everything, chosen = world.model.results
    found = ("a.py", "sub/b.py", "sub/c.txt", "wide.txt")
    assert everything.split("\n") == [f"{outside}/{name}:1:needle" for name in found]
    assert chosen == f"{outside}/sub/b.py:1:needle"
