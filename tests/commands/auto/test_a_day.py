"""A day's loop in a real Node project, whose registry the test serves."""

import base64
import hashlib
import io
import json
import subprocess
import tarfile

import pytest

from harness_tui.protocol import events
from tests.support import projects
from tests.support.model import bash, call
from tests.support.servers import free_port

pytestmark = pytest.mark.usefixtures("confinement")

SERVER = """const [qs, shout] = [require("./dist/qs"), require("shout")];
const answer = (request, reply) => reply.end(shout(qs.parse(request.url.slice(2)).say.it));
require("http").createServer(answer).listen(process.env.PORT);
"""


def publish(site, name, source):
    manifest, packed = {"name": name, "version": "1.0.0"}, io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for path, text in {"package.json": json.dumps(manifest), "index.js": source}.items():
            entry = tarfile.TarInfo(f"package/{path}")
            entry.size = len(text)
            archive.addfile(entry, io.BytesIO(text.encode()))
    path, digest = f"/{name}/-/{name}-1.0.0.tgz", base64.b64encode(hashlib.sha512(packed.getvalue()).digest()).decode()
    version = manifest | {"dist": {"tarball": f"http://127.0.0.1:{site.port}{path}", "integrity": f"sha512-{digest}"}}
    index = {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": version}}
    site.pages |= {path: packed.getvalue(), f"/{name}": json.dumps(index).encode()}


def test_adding_a_dependency_building_testing_serving_and_committing_take_one_approval(world, site, registries):
    projects.install("Node", world.folder)
    subprocess.run(["npm", "pkg", "set", "scripts.dev=node server.js"], cwd=world.folder, check=True)
    world.commit()
    publish(site, "shout", "module.exports = text => text.toUpperCase()")
    world.write("../home/.npmrc", f"registry=http://127.0.0.1:{site.port}/\naudit=false\nfund=false\n")
    port, session = free_port(), world.session("auto")
    world.model.calls_all(
        bash("npm install shout", timeout=100),
        call("write", path="server.js", content=SERVER),
        bash(projects.PROJECTS["Node"].check, timeout=100),
        bash(f"PORT={port} npm run dev", background=True),
        bash(f"curl -sg --retry 30 --retry-delay 1 --retry-connrefused 'localhost:{port}/?say[it]=hello'"),
        bash("git add -A && git commit -qm 'Add a server' && git show --name-only --format=%s"),
    )
    session.send()
    assert session.approval().rules == (f"net:127.0.0.1:{site.port}",)
    session.answer("yes")
    session.finish()
    added, _, checked, _, answered, committed = world.model.results
    assert ("added 1 package" in added, "# ok" in checked, answered) == (True, True, "HELLO")
    assert {"package.json", "package-lock.json", "server.js"} <= set(committed.split())
    assert len({asking.approval.id for asking in session.seen(events.ApprovalChanged) if asking.approval}) == 1
    assert not any("Blocked" in result for result in world.model.results)
