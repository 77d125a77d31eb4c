"""What builds outside builds in `auto`, while the person's caches and logins stay theirs."""

import os
import shutil
import subprocess

import pytest

from harness_tui.confinement.network import proxy
from harness_tui.fs import disk
from harness_tui.policy import logins
from tests.support import machines, package_managers
from tests.support.model import bash, call
from tests.support.package_managers import TOOL_PROJECTS
from tests.support.projects import OWN_ENV
from tests.support.world import tree

pytestmark = pytest.mark.usefixtures("confinement")
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"


def theirs(world):
    """All in the home folder, but for this program's own folders."""
    return {path: found for path, found in tree(world.home, ("harness-tui",)).items() if found[1] is not None}


def answering_yes(world, session, command):
    """The result, and the approvals that it took."""
    before = len(session._answered)
    world.model.calls("bash", command=command, timeout=140)
    session.send()
    while session.until(lambda: session._unanswered() or not session.status.busy, timeout=140) is not True:
        session.answer("yes")
    return world.model.results[-1], len(session._answered) - before


@pytest.mark.timeout(300)
@pytest.mark.parametrize("name", TOOL_PROJECTS)
def test_a_project_builds_tests_and_adds_a_dependency_as_in_plain_bash(world, name, registries, monkeypatch, request):
    project, resolve, is_private = TOOL_PROJECTS[name], proxy.resolve, proxy.is_private
    server = package_managers.serve(world.root / "registry")
    request.addfinalizer(server.shutdown)
    monkeypatch.setattr(proxy, "resolve", lambda host, port: resolve("127.0.0.2" if host == "a.test" else host, port))
    # Where a mirror answers for a public registry, it may well have a private address.
    monkeypatch.setattr(proxy, "is_private", lambda host: host.startswith("127.0.0.1") and is_private(host))
    world.env |= {name: value for name, value in OWN_ENV.items() if "CERT" in name or "CA_BUNDLE" in name}
    project.set_up(world, f"http://127.0.0.2:{server.server_port}")
    world.shell(project.install)
    world.commit()
    subprocess.run(["cp", "-a", world.folder, world.root / "installed"], check=True)
    if project.environment:
        shutil.copytree(world.home / project.environment, world.root / "environment", symlinks=True)

    before, session = theirs(world), world.session("auto")
    checked, approvals = answering_yes(world, session, project.check)
    assert (approvals, theirs(world) == before) == (0, True), checked
    added, approvals = answering_yes(world, session, project.add)
    assert approvals == 1, added
    assert bool(project.environment) == (theirs(world) != before)
    records = [world.read(path) for path in project.records]
    session.close()

    for kept, place in (("installed", world.folder), ("environment", world.home / project.environment)):
        if (world.root / kept).exists():
            disk.remove_tree(place)
            (world.root / kept).rename(place)
    for command, confined in ((project.check, checked), (project.add, added)):
        assert "[Blocked" not in confined
        assert (
            confined.partition("\n[Hidden")[0].splitlines()[-1] == world.shell(f"exec 2>&1; {command}").splitlines()[-1]
        ), confined
    assert records == [world.read(path) for path in project.records]


@machines.on(machines.OVERLAY)
def test_a_cache_shows_what_the_person_has_now_and_takes_writes_for_the_project(world, machine):
    world.write("../home/.m2/repository/theirs", "1\n")
    world.write("s.sh", "cd ~/.m2/repository; echo 2 >> theirs; touch ours; cat theirs; ls")
    before = theirs(world)
    assert world.results(bash("sh s.sh"), mode="auto") == ["1\n2\nours\ntheirs"]
    assert theirs(world) == before
    world.write("../home/.m2/repository/later")
    assert world.results(bash("sh s.sh"), mode="auto") == ["1\n2\n2\nlater\nours\ntheirs"]
    assert world.session("ask").previewed("sh s.sh").output.endswith("later\nours\ntheirs")


@machines.on(machines.OVERLAY)
def test_a_command_beside_a_job_sees_its_downloads_and_keeps_its_own(world, machine):
    world.write("../home/.cargo/registry/theirs")
    world.write("s.sh", "touch ~/.cargo/registry/$1; ls ~/.cargo/registry | xargs")
    session = world.session("auto")
    session.results(bash("sh s.sh job; printf 'go on? '; read x", background=True))
    assert session.results(bash("sh s.sh beside")) == ["beside job theirs"]
    session.close()
    assert world.results(bash("sh s.sh after"), mode="auto") == ["after beside job theirs"]


def test_installed_things_show_on_every_machine_and_no_login_does(world, machine):
    installed = (
        ".cache/pypoetry/virtualenvs/a/x",
        ".cache/node/corepack/v1/pnpm/9/x",
        ".cache/ms-playwright/chromium-1/x",
    )
    private = (".cargo/credentials.toml", ".cache/huggingface/token", ".cache/ms-playwright/mcp-chrome/Cookies")
    private += (".config/pypoetry/auth.toml", ".npm/_logs/x", ".gradle/daemon/x.log", ".m2/settings-security.xml")
    for path in (*installed, *private):
        world.write(f"../home/{path}", f"{path}\n")
    world.write("s.sh", f"cd; cat {' '.join((*installed, *private))} 2>/dev/null; echo > {installed[0]}; true")
    before = theirs(world)
    (result,) = world.results(bash("sh s.sh"), mode="auto")
    assert result.splitlines()[:3] == list(installed)
    assert "Blocked, outside the workspace: writing ~/.cache/pypoetry" in result
    assert not any(path in result.splitlines() for path in private)
    assert theirs(world) == before


@machines.on(machines.NO_OVERLAY)
def test_without_overlays_a_failure_names_the_cache_that_is_hidden(world, machine):
    world.write("../home/.m2/repository/theirs")
    world.write("mvnw", "#!/bin/sh\nmkdir -p ~/.m2/repository/ours && cat ~/.m2/*/theirs 2>/dev/null").chmod(0o755)
    (result,) = world.results(bash("./mvnw -o validate"), mode="auto")
    assert "Hidden: ~/.m2/repository. Without overlays, the project has its own" in result
    assert os.listdir(world.home / ".m2/repository") == ["theirs"]


@pytest.mark.parametrize(
    ("variables", "settings", "folder"),
    [
        ({"XDG_CACHE_HOME": "{}"}, {}, "uv"),
        ({"GOPATH": "{}"}, {}, "pkg/mod"),
        ({"CARGO_HOME": "{}"}, {}, "registry"),
        ({}, {".m2/settings.xml": "<settings>\n <localRepository>{}</localRepository>\n</settings>"}, ""),
        ({}, {".npmrc": "store-dir = {}"}, ""),
    ],
)
def test_a_cache_that_the_person_has_moved_is_found(world, variables, settings, folder):
    moved = world.root / "moved"
    world.env |= {name: value.format(moved) for name, value in variables.items()}
    for name, text in settings.items():
        world.write(f"../home/{name}", text.format(moved))
    world.write(moved / folder / "theirs")
    world.write("s.sh", f"cd {moved / folder}; touch ours; ls")
    assert world.results(bash("sh s.sh"), mode="auto") == ["ours\ntheirs"]
    assert os.listdir(moved / folder) == ["theirs"]


def test_the_file_tools_read_a_dependencys_source_unasked(world):
    world.write("../home/go/pkg/mod/a@v1/a.go", "package a")
    assert "package a" in world.results(call("read", path="~/go/pkg/mod/a@v1/a.go"), mode="auto")[0]


@pytest.mark.parametrize("named_by", ["PIP_CERT", "NODE_EXTRA_CA_CERTS", "~/.npmrc", ".npmrc", "~/.condarc"])
def test_a_companys_certificates_are_readable_and_a_key_is_not(world, named_by):
    paths = [world.write(f"../home/certs/{name}", text) for name, text in (("ca.pem", CERTIFICATE), ("me.pem", "KEY"))]
    authority, key = map(os.path.normpath, paths)
    if "." in named_by:
        text = (
            f"ssl_verify: {authority}\nclient_ssl_cert: {key}"
            if "conda" in named_by
            else f"cafile={authority}\ncert={key}"
        )
        world.write(named_by.replace("~", "../home"), text)
    else:
        world.env |= {named_by: authority, "PIP_CLIENT_CERT": key}
    world.write("s.sh", "ls ~/certs")
    assert world.results(bash("sh s.sh"), mode="auto") == ["ca.pem"]


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("settings.xml", "<servers><server><password>SECRET</password></server></servers><url>PUBLIC</url>"),
        ("settings.xml", "<!-- <a>SECRET</a> --><properties><a.pass>SECRET</a.pass></properties>\r\n<id>PUBLIC</id>"),
        ("gradle.properties", "signing.password=SECRET\nsystemProp.https.proxyHost=SECRET\nkotlin.style=PUBLIC"),
        ("init.gradle", "url 'PUBLIC'\ncredentials { username 'me'; password \"SECRET\" }"),
        ("gradle.properties", "nexusPass=SECRET\ngithubPat: SECRET\nkey=a\\\n SECRET\nrepo=https://PUBLIC/"),
        ("gradle.properties", "org.gradle.jvmargs=-Dhttps.proxyPassword=SECRET\norg.gradle.java.home=/PUBLIC"),
        ("init.gradle", 'url "PUBLIC"\ncredentials(Header) {\n name = "Private"\n value = "SECRET"\n}'),
        ("settings.xml", "<properties><sonar.login>SECRET</sonar.login><repo>https://PUBLIC</repo></properties>"),
        ("config.toml", '[pypi-token]\npypi = "SECRET"\n[virtualenvs]\npath = "PUBLIC"'),
        (".condarc", "channels:\n  - https://PUBLIC/t/xy-SECRET-0123456789-abcdef/channel"),
    ],
)
def test_each_kind_of_settings_loses_its_logins(path, text):
    public = logins.without_logins(text, path)
    assert ("SECRET" in public, "PUBLIC" in public, public.count("{")) == (False, True, public.count("}"))


@pytest.mark.parametrize(
    ("command", "has_venv", "asks"),
    [
        ("poetry add six", False, True),
        ("poetry add six", True, False),
        ("poetry add --lock six", False, False),
        ("pip install six", False, True),
        ("python -m venv e && e/bin/pip install six", False, False),
        ("conda install six", True, True),
    ],
)
def test_an_install_into_an_environment_outside_asks_before_it_runs(world, command, has_venv, asks):
    for name in ("poetry", "pip", "python", "conda"):
        world.write(f"../home/.local/bin/{name}", "#!/bin/sh\necho ran").chmod(0o755)
    world.env["PATH"] = f"{world.home}/.local/bin:{world.env['PATH']}"
    world.write(".venv/x" if has_venv else "x")
    assert ("changes an environment outside" in world.results(bash(command), mode="auto")[0]) == asks


def test_a_hook_of_pre_commit_finds_the_environment_that_it_names(world):
    world.write("a")
    world.commit()
    world.write("../home/tools/pyvenv.cfg")
    world.write("../home/tools/bin/python", "#!/bin/sh\necho checked").chmod(0o755)
    hook = f"#!/bin/sh\nINSTALL_PYTHON={world.home}/tools/bin/python\nexec $INSTALL_PYTHON\n"
    world.write(".git/hooks/pre-commit", hook).chmod(0o755)
    assert world.results(bash("git commit -q --allow-empty -m x"), mode="auto") == ["checked"]


def test_nodes_own_fetch_goes_through_the_proxy(world, internet):
    package_managers.uses(world, "node-24", "node")
    world.configure('[rules]\nallow = ["net:a.test"]')
    world.write("a.mjs", f"console.log(await (await fetch('http://a.test:{internet.port}/')).text())")
    assert world.results(bash("node a.mjs"), mode="auto") == ["hello"]


@machines.on(machines.OVERLAY)
def test_what_the_person_installs_later_is_not_covered_by_what_a_command_did(world, machine):
    for path in ("org/a", "own/snapshot"):
        world.write(f"../home/.m2/repository/{path}", "old\n")
    world.write("change.sh", "cd ~/.m2/repository; rm -r org; mkdir org; touch own/snapshot")
    world.write("show.sh", "cd ~/.m2/repository; cat org/b own/snapshot")
    session = world.session("auto")
    session.results(bash("sh change.sh"))
    for path in ("org/b", "own/snapshot"):
        world.write(f"../home/.m2/repository/{path}", "new\n")
    assert session.results(bash("sh show.sh")) == ["new\nnew"]


def test_a_deny_rule_hides_settings_caches_and_certificates(world):
    world.configure('[rules]\ndeny = ["file:~/.m2/*", "file:~/private/*"]')
    paths = ".m2/settings.xml", ".m2/repository/a", "private/ca.pem", "other/vpn.yaml"
    for path in paths:
        world.write(f"../home/{path}", CERTIFICATE)
    world.write("uv.toml", 'cafile = "~/private/ca.pem"\ncert = "~/other/vpn.yaml"')
    world.write("s.sh", f"cd; cat {' '.join(paths)} 2>/dev/null | wc -c")
    assert world.results(bash("sh s.sh"), mode="auto")[0].splitlines()[0] == "0"


def test_hooks_that_were_cloned_with_a_login_stay_hidden(world):
    world.write("../home/.cache/pre-commit/repo1/a", "shown")
    world.write("s.sh", "cat ~/.cache/*/repo1/a 2>/dev/null; true")
    for address, result in (("https://a.test/x", "shown"), ("https://me:word@a.test/x", "(no output)")):
        world.write("../home/.cache/pre-commit/db.db", address)
        assert world.results(bash("sh s.sh"), mode="auto") == [result]


@machines.on(machines.OVERLAY, machines.NO_OVERLAY)
def test_yarn_reads_the_archives_that_the_project_needs_and_adds_to_them(world, machine):
    world.write("../home/.yarn/berry/cache/a.zip", "theirs\n")
    world.write(".pnp.cjs", '"packageLocation": "../home/.yarn/berry/cache/a.zip/node_modules/a/"')
    world.write("s.sh", "cd ~/.yarn/berry/cache; echo ours > b.zip; cat a.zip b.zip")
    before = theirs(world)
    assert (world.results(bash("sh s.sh"), mode="auto"), theirs(world)) == (["theirs\nours"], before)


def test_an_environment_finds_the_python_that_it_was_made_from(world):
    world.write("../home/pythons/3/bin/python", "#!/bin/sh\necho ran").chmod(0o755)
    world.write("../home/pythons/3/lib/python3/os.py")
    world.write("../home/.cache/pypoetry/virtualenvs/a/pyvenv.cfg")
    world.shell("cd ~/.cache/pypoetry/virtualenvs/a; mkdir bin; ln -s ~/pythons/3/bin/python bin")
    world.write("s.sh", "~/.cache/pypoetry/virtualenvs/a/bin/python")
    assert world.results(bash("sh s.sh"), mode="auto") == ["ran"]


def test_a_linked_package_that_is_hidden_is_named(world):
    package_managers.uses(world, "node-24", "node")
    world.write("../home/mine/index.js")
    world.shell("mkdir node_modules; ln -s ~/mine node_modules")
    assert "Hidden: ~/mine, outside" in world.results(bash("node -e 'require(\"mine\")'"), mode="auto")[0]


def test_an_install_that_generates_huskys_hooks_again_runs_unasked_and_changes_none(world):
    world.write(".husky/_/husky.sh", "old\n")
    world.write(".husky/pre-commit", "old\n")
    world.commit()
    world.shell("git config core.hooksPath .husky/_")
    world.write("s.sh", "git config core.hooksPath .husky/_; cd .husky/_; rm husky.sh; echo $1 > husky.sh; cat *")
    same, other = world.results(bash("sh s.sh old"), bash("sh s.sh new"), mode="auto")
    assert (same, "writing .husky/_." in other, world.read(".husky/_/husky.sh")) == ("old", True, "old\n")
    world.write("s.sh", "echo new > .husky/pre-commit")
    assert "makes code run later" in world.results(bash("sh s.sh"), mode="auto")[0]
