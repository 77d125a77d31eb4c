"""A small project for each package manager, with the registries that are served on loopback for some of them."""

import functools
import hashlib
import io
import json
import os
import shutil
import tarfile
import threading
import zipfile
from collections.abc import Callable
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from tests.support.engines import lack, require
from tests.support.projects import OWN_ENV

_DEBIANS_MAVEN = "/usr/share/maven-repo"


class ToolProject(NamedTuple):
    set_up: Callable[..., None]  # Takes the world, and the address of a registry that serves `../registry`.
    install: str
    check: str  # Builds and tests, and ends by printing a line that says so.
    add: str  # Adds a dependency, and uses it.
    records: tuple[str, ...]  # The files in which that is recorded.
    environment: str = ""  # In the home folder, what adding a dependency changes there.


class _Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *_):
        pass


def serve(folder):
    server = ThreadingHTTPServer(("127.0.0.2", 0), functools.partial(_Quiet, directory=folder))
    threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
    return server


def uses(world, program, name=""):
    """Links it into a folder on PATH, as people do."""
    require(program)
    world.write("../home/bin/.keep").with_name(name or program).symlink_to(os.path.realpath(shutil.which(program)))
    world.env["PATH"] = f"{world.home}/bin:{world.env['PATH']}"


def _node(package, **manifest):
    def set_up(world, _):
        require("npm")
        world.env["PATH"] = f"{world.home}/.local/bin:{os.path.dirname(shutil.which('npm'))}:{world.env['PATH']}"
        world.env |= {"COREPACK_ENABLE_DOWNLOAD_PROMPT": "0", "COREPACK_INTEGRITY_KEYS": "0"}
        world.env |= {name: value for name, value in OWN_ENV.items() if name.startswith("COREPACK_NPM")}
        world.shell(f"npm install --global --prefix ~/.local --loglevel error {package}")
        scripts = {"build": "cp test.js built.js", "test": "node built.js"}
        listed = {"name": "a", "license": "MIT", "scripts": scripts, "dependencies": {"is-number": "7.0.0"}}
        world.write("package.json", json.dumps(listed | manifest))
        world.write("test.js", "console.log('passed', require('is-number')(1))")
        world.write(".gitignore", "node_modules/\n.yarn/\n")

    return set_up


def _with_node(tool, set_up, lock, node="node"):
    add = f"{tool} add ms@2.1.3 && {node} -p \"require('ms')('1s')\""
    return ToolProject(
        set_up, f"{tool} install", f"{tool} run build && {tool} run test | grep ^passed", add, ("package.json", lock)
    )


def _poetry(world, _):
    uses(world, "poetry")
    world.env["PYTHON_KEYRING_BACKEND"] = "keyring.backends.null.Keyring"
    listed = '[project]\nname = "a"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["six==1.16.0"]\n'
    world.write(
        "pyproject.toml",
        f'{listed}[build-system]\nbuild-backend = "poetry.core.masonry.api"\nrequires = ["poetry-core"]\n',
    )
    world.write("a/__init__.py", "import six")
    world.write("test_a.py", "import a, unittest\nclass A(unittest.TestCase):\n def test(self): assert a.six.PY3")


def _conda(world, registry):
    uses(world, "conda")
    packages = {}
    for name in ("one", "two"):
        index = {"name": name, "version": "1", "build": "0", "build_number": 0, "depends": [], "subdir": "noarch"}
        files = {f"bin/{name}": f"#!/bin/sh\necho {name} passed\n", "info/files": f"bin/{name}\n"}
        path = world.write(f"../registry/noarch/{name}-1-0.tar.bz2")
        with tarfile.open(path, "w:bz2") as archive:
            for member, text in (files | {"info/index.json": json.dumps(index | {"noarch": "generic"})}).items():
                entry = tarfile.TarInfo(member)
                entry.size, entry.mode = len(text), 0o755
                archive.addfile(entry, io.BytesIO(text.encode()))
        packages[path.name] = index | {
            "size": path.stat().st_size,
            "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
        }
    world.write("../registry/noarch/repodata.json", json.dumps({"info": {"subdir": "noarch"}, "packages": packages}))
    folders = "envs_dirs: [~/.conda/envs]\npkgs_dirs: [~/.conda/pkgs]\n"
    world.write(
        "../home/.condarc", f"channels: [{registry}] #!final\nsolver: classic\nnumber_channel_notices: 0\n{folders}"
    )
    world.write("build.sh", "one > built")


def _go(world, registry):
    uses(world, "go")
    for name in ("one", "two"):
        module, folder = f"module example.com/{name}\n", f"../registry/example.com/{name}/@v"
        world.write(f"{folder}/list", "v1.0.0\n")
        world.write(f"{folder}/v1.0.0.info", '{"Version": "v1.0.0"}')
        world.write(f"{folder}/v1.0.0.mod", module)
        with zipfile.ZipFile(world.write(f"{folder}/v1.0.0.zip"), "w") as archive:
            archive.writestr(f"example.com/{name}@v1.0.0/go.mod", module)
            archive.writestr(f"example.com/{name}@v1.0.0/a.go", f'package {name}\nconst Name = "{name}"\n')
    world.write(
        "../home/.config/go/env",
        f"GOPROXY={registry}\nGOSUMDB=off\nGOFLAGS=-modcacherw -gcflags=all=-N\nCGO_ENABLED=0\n",
    )
    world.write(".gitignore", "cache/\n")
    world.env["GOCACHE"] = f"{world.folder}/cache"  # So that the standard library is compiled only once.
    world.write("go.mod", "module a\ngo 1.20\n")
    world.write("a.go", 'package main\nimport "example.com/one"\nfunc main() { println(one.Name, "passed") }\n')
    world.write("a_test.go", 'package main\nimport "testing"\nfunc TestMain(m *testing.M) { main() }\n')
    world.write("b/b.txt", 'package main\nimport "example.com/two"\nfunc main() { println(two.Name) }\n')


def _java(world, registry):
    """Returns the registry by a name, which commands reach only through the proxy."""
    lack(
        [f"Debian's {name}" for name in ("libsurefire-java", "junit4") if not os.path.exists(f"/usr/share/doc/{name}")]
    )
    world.write("../registry/.keep").with_name("maven").symlink_to(_DEBIANS_MAVEN)
    hosts = world.write("../hosts", "127.0.0.2 a.test\n127.0.0.1 localhost\n")
    # Java takes the home folder from the user database. The last two options only save time.
    options = f"-Duser.home={world.home} -Djdk.net.hosts.file={hosts} -XX:TieredStopAtLevel=1 -Xshare:auto"
    world.env |= {"JAVA_TOOL_OPTIONS": options}
    world.write("src/main/java/A.java", "class A { static int one() { return 1; } }")
    test = '@org.junit.Test public void one() { System.out.println("passed " + A.one()); }'
    world.write("src/test/java/ATest.java", f"public class ATest {{ {test} }}")
    world.write("B.txt", "class B { com.google.gson.Gson parser; }")
    world.write(".gitignore", "target/\nbuild/\n.gradle/\n")
    return f"{registry.replace('127.0.0.2', 'a.test')}/maven"


def _artifact(tag, group, name, version):
    return f"<{tag}><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version></{tag}>"


def _maven(world, registry):
    uses(world, "mvn")
    mirror = f"<mirror><id>m</id><mirrorOf>*</mirrorOf><url>{_java(world, registry)}</url></mirror>"
    login = "<server><id>other</id><username>me</username><password>hunter2</password></server>"
    world.write(
        "../home/.m2/settings.xml", f"<settings><servers>{login}</servers><mirrors>{mirror}</mirrors></settings>"
    )
    versions = {
        name: max(
            os.listdir(f"{_DEBIANS_MAVEN}/org/apache/maven/plugins/maven-{name}-plugin"),
            key=lambda v: list(map(int, v.split("."))),
        )
        for name in ("resources", "compiler", "surefire")
    }
    plugins = "".join(
        _artifact("plugin", "org.apache.maven.plugins", f"maven-{name}-plugin", version)
        for name, version in versions.items()
    )
    world.write(
        "pom.xml",
        "<project><modelVersion>4.0.0</modelVersion><groupId>a</groupId><artifactId>a</artifactId><version>1</version>"
        "<properties><maven.compiler.release>11</maven.compiler.release></properties>"
        f"<dependencies>{_artifact('dependency', 'junit', 'junit', '4.x')}</dependencies>"
        f"<build><plugins>{plugins}</plugins></build></project>",
    )


def _gradle(world, registry):
    uses(world, "gradle")
    url = _java(world, registry)
    world.env["JAVA_HOME"] = str(Path(shutil.which("javac")).resolve().parents[1])
    properties = "org.gradle.daemon=false\norg.gradle.welcome=never\n"
    world.write("../home/.gradle/gradle.properties", f"{properties}signing.password=hunter2\n")
    world.write("settings.gradle", "rootProject.name = 'a'")
    world.write(
        "build.gradle",
        f"plugins {{ id 'java' }}\nrepositories {{ maven {{ url = '{url}'; allowInsecureProtocol = true }} }}\n"
        "dependencies { testImplementation 'junit:junit:4.x' }\ntest { testLogging.showStandardStreams = true }\n",
    )


_GSON = "com.google.code.gson", "gson", "debian"
_USE_GSON = "cp B.txt src/main/java/B.java"
TOOL_PROJECTS = {
    "pnpm": _with_node("pnpm", _node("pnpm@12"), "pnpm-lock.yaml"),
    "pnpm 10": _with_node("pnpm", _node("pnpm@10"), "pnpm-lock.yaml"),
    "corepack": _with_node("pnpm", _node("corepack@0.34", packageManager="pnpm@10.18.0"), "pnpm-lock.yaml"),
    "Yarn 1": _with_node("yarn", _node("yarn@1"), "yarn.lock"),
    "Yarn 4": _with_node("yarn", _node("@yarnpkg/cli-dist@4"), "yarn.lock", "yarn node"),
    "Poetry": ToolProject(
        _poetry,
        "poetry install",
        "poetry build -q -f sdist && poetry run python -m unittest 2>&1 | tail -1",
        "poetry add -q idna==3.7 && poetry run python -c 'import idna; print(idna.__version__)'",
        ("pyproject.toml", "poetry.lock"),
        ".cache/pypoetry/virtualenvs",
    ),
    "conda": ToolProject(
        _conda,
        "conda create -qyn a one",
        "conda run -n a sh build.sh && cat built",
        "conda install -qyn a two && ~/.conda/envs/a/bin/two",
        ("built",),
        ".conda/envs",
    ),
    "Go": ToolProject(
        _go,
        "go get example.com/one@v1.0.0 && go test -vet=off",
        "go build -o /dev/null . && go test -vet=off | head -1",
        "go get example.com/two@v1.0.0 && cp b/b.txt b/b.go && go run ./b",
        ("go.mod", "go.sum"),
    ),
    "Maven": ToolProject(
        _maven,
        "mvn -B -q test && rm -r target",
        "mvn -B -q -o test 2>&1 | grep -o 'passed.*'",
        f"sed -i 's#</dependencies>#{_artifact('dependency', *_GSON)}&#' pom.xml && {_USE_GSON} && mvn -B -q compile"
        " && echo && ls target/classes/B*",
        ("pom.xml",),
    ),
    "Gradle": ToolProject(
        _gradle,
        "gradle -q test && rm -r build",
        "gradle --offline test | grep -o 'passed.*'",
        f"echo \"dependencies {{ implementation '{':'.join(_GSON)}' }}\" >> build.gradle && {_USE_GSON}"
        " && gradle -q classes && ls build/classes/java/main/B*",
        ("build.gradle",),
    ),
}
