"""The one table of what is known about each package manager: its commands, settings, registries and folders.

In a path, `$NAME` is a variable, or else a key in the manager's settings, and the path applies if that has a value.
`^/` stands for the workspace or any folder above it, if that is on another disk than the home folder.
"""

import re
from collections.abc import Mapping
from typing import NamedTuple


class Store(NamedTuple):
    """A folder that a tool fills. Confined commands get one of the project's own in its place.

    Of the person's folder they see only the parts that are named here, since the rest may hold logins.
    """

    name: str
    paths: tuple[str, ...]  # The first that applies.
    shared: tuple[str, ...] = ("",)  # Folders in it that show through an overlay, which takes what is written.
    installed: tuple[str, ...] = ()  # Globs for what shows read-only, unless it is in an overlay.
    is_read_by_builds: bool = False  # And not only by installs.
    listed_in: str = ""  # A file of the workspace that names the files which it needs from the `installed` folders.
    addresses: str = ""  # A file in it that lists where things came from. If that has a login, nothing shows.

    @property
    def is_written(self) -> bool:
        """False for an environment, which a command must not seem to change while the person's stays as it is."""
        return bool(self.shared) or not self.is_read_by_builds

    @property
    def variable(self) -> str:
        """The variable that moves it, if there is one."""
        return self.paths[0][1:] if re.fullmatch(r"\$\w+_\w+|\$[A-Z]+", self.paths[0]) else ""


class PackageManager(NamedTuple):
    programs: str  # Matched against a process's command line.
    stores: tuple[Store, ...] = ()
    settings: tuple[str, ...] = ()  # Globs. Those without `~`, `/` or `$` in front start from the workspace.
    # For confined commands, with `{NAME}` for the path of that store.
    variables: Mapping[str, str] = {}
    extra_lines: Mapping[str, str] = {}  # Each for the end of a settings file.
    dispensable: str = ""  # The paths that it writes where it can, and otherwise does without.
    rewrites: str = ""  # A protected folder of the workspace that each install generates again.
    # These three are matched against the start of a command's words.
    downloads: str = ""
    publishes: str = ""
    changes_environment: str = ""  # One that lies outside the project, unless that has a virtual environment.
    registry_variables: str = ""
    hosts: tuple[str, ...] = ()  # Those that its public registry needs together.
    usual_index: str = ""  # The usual path of a registry's index.
    pointer: str = ""  # A page of the index that names the host of the downloads.
    proxy_variables: Mapping[str, str] = {}  # For a tool that ignores $HTTPS_PROXY. One of `*_OPTS` is added to.


def _installed(name: str, *paths: str, parts: tuple[str, ...] = ("",)) -> Store:
    return Store(name, paths, (), parts, is_read_by_builds=True)


_PROXY = "http://127.0.0.1:{port}"
_JAVA_PROXY = "-Dhttp.proxyHost=127.0.0.1 -Dhttp.proxyPort={port} -Dhttps.proxyHost=127.0.0.1 -Dhttps.proxyPort={port}"
_NPMRC = ("$npm_config_userconfig", "~/.npmrc", ".npmrc")
_NPM_REGISTRY = r"(P?NPM_CONFIG|COREPACK_NPM|YARN(_NPM)?)_REGISTRY(_SERVER)?"
_PIP = r"(python[\d.]* -m )?pip[\d.]*"
_PNPM_HOME = ("$PNPM_HOME", "$XDG_DATA_HOME/pnpm", "~/.local/share/pnpm")
_GRADLE_SETTINGS = ("gradle.properties", "init.gradle*", "init.d/*.gradle*")

MANAGERS = {
    "pip": PackageManager(
        r"pip[\d.]*|pipx|pdm",
        (Store("pip", ("$PIP_CACHE_DIR", "$cache-dir", "$XDG_CACHE_HOME/pip")),),
        ("/etc/pip.conf", "~/.pip/pip.conf", "$XDG_CONFIG_HOME/pip/pip.conf", "$PIP_CONFIG_FILE"),
        {"PIP_DISABLE_PIP_VERSION_CHECK": "1"},
        downloads=rf"({_PIP}|pipx) (install|download)",
        publishes="twine upload",
        changes_environment=rf"{_PIP} (un)?install(?!.* (-t|--target|--prefix|--root|--dry-run|--help)\b)",
        registry_variables=r"PIP_(EXTRA_)?INDEX_URL",
        usual_index="/simple",
        pointer="pip/",
    ),
    "uv": PackageManager(
        "uvx?",
        (Store("uv", ("$UV_CACHE_DIR", "$cache-dir", "$XDG_CACHE_HOME/uv")),),
        ("$XDG_CONFIG_HOME/uv/uv.toml", "uv.toml"),
        {"UV_LINK_MODE": "copy"},  # The cache is another mount.
        downloads="uvx|uv (add|sync|lock|pip install)",
        publishes="uv publish",
        registry_variables=r"UV_(EXTRA_|DEFAULT_)?INDEX(_URL)?",
        usual_index="/simple",
        pointer="pip/",
    ),
    "Poetry": PackageManager(
        "poetry",
        (
            Store("poetry", ("$POETRY_CACHE_DIR", "$cache-dir", "$XDG_CACHE_HOME/pypoetry"), ("artifacts", "cache")),
            _installed(
                "poetry-environments",
                *("$POETRY_VIRTUALENVS_PATH", "$path", "$POETRY_CACHE_DIR/virtualenvs", "$cache-dir/virtualenvs"),
                "$XDG_CACHE_HOME/pypoetry/virtualenvs",
            ),
            _installed("poetry-itself", "$POETRY_HOME", "$XDG_DATA_HOME/pypoetry", "~/.local/share/pypoetry"),
        ),
        ("$XDG_CONFIG_HOME/pypoetry/config.toml",),
        downloads="poetry (install|update|add|sync|lock)",
        publishes="poetry publish",
        changes_environment=r"poetry (install|update|add|remove|sync)(?!.* --(lock|dry-run|help)\b)",
        usual_index="/simple",
        pointer="pip/",
    ),
    "conda": PackageManager(
        "conda|(micro)?mamba",
        (
            _installed("conda", "~/.conda", parts=("envs", "environments.txt")),
            _installed("mamba", "$MAMBA_ROOT_PREFIX", "~/micromamba", parts=("envs",)),
            _installed("conda-environments", "$CONDA_ENVS_PATH"),
        ),
        ("$CONDARC", "~/.condarc", "$XDG_CONFIG_HOME/conda/.condarc", "~/.mambarc"),
        dispensable=r"/conda-meta/history$|/\.tmp\w{8}$|/pkgs/urls\.txt$",  # To see whether it can write there.
        downloads="(conda|(micro)?mamba) (env )?(install|update|create)",
        changes_environment=r"(conda|(micro)?mamba) (env )?((un)?install|update|upgrade|create|remove)(?!.* --help\b)",
    ),
    "npm": PackageManager(
        r"np[mx](-cli)?(\.js)?",
        (Store("npm", ("$npm_config_cache", "$cache", "~/.npm"), ("_cacache", "_npx")),),
        _NPMRC,
        # A look for a newer version would need an approval, or leave a preview incomplete.
        {"npm_config_update_notifier": "false", "NO_UPDATE_NOTIFIER": "1"},
        rewrites=".husky/_",
        downloads="npm (install|i|ci|add|update)",
        publishes="npm publish",
        registry_variables=_NPM_REGISTRY,
        proxy_variables={"npm_config_proxy": _PROXY, "npm_config_https_proxy": _PROXY, "NODE_USE_ENV_PROXY": "1"},
    ),
    "pnpm": PackageManager(
        r"pnpm(\.[cm]?js)?",
        (
            Store("pnpm", _PNPM_HOME, (".tools",), ("*", ".tools/*/*")),
            Store(
                "pnpm-store",
                (
                    *("$pnpm_config_store_dir", "$npm_config_store_dir", "$store-dir", "$storeDir", "^/.pnpm-store"),
                    *(f"{home}/store" for home in _PNPM_HOME),
                ),
            ),
            Store("pnpm-cache", ("$XDG_CACHE_HOME/pnpm",)),
        ),
        (*_NPMRC, "$XDG_CONFIG_HOME/pnpm/rc", "$XDG_CONFIG_HOME/pnpm/config.yaml"),
        # By itself, pnpm would start a store on the workspace's mount. Up to version 10 it reads only the file.
        {"pnpm_config_store_dir": "{pnpm-store}", "pnpm_config_update_notifier": "false"},
        {"$XDG_CONFIG_HOME/pnpm/rc": "store-dir={pnpm-store}"},
        downloads="pnpm (install|i|add|update)",
        publishes="pnpm publish",
        registry_variables=_NPM_REGISTRY,
    ),
    "Yarn": PackageManager(
        r"yarn(-[\d.]+)?(\.c?js)?",
        (
            Store("yarn-1", ("$YARN_CACHE_FOLDER", "$XDG_CACHE_HOME/yarn")),
            Store("yarn-1-as-root", ("/usr/local/share/.cache/yarn",)),
            Store(
                "yarn",
                ("$YARN_GLOBAL_FOLDER", "$globalFolder", "$XDG_DATA_HOME/yarn/berry", "~/.yarn/berry"),
                installed=("cache",),  # Node loads packages from these archives.
                is_read_by_builds=True,
                listed_in=".pnp.cjs",
            ),
        ),
        (*_NPMRC, "~/.yarnrc", ".yarnrc", "~/.yarnrc.yml", ".yarnrc.yml"),
        {"YARN_ENABLE_TELEMETRY": "0"},
        dispensable=r"/\.yarn(rc|/bin)?$|/\.config/yarn(/global|/link)?$|^/usr/local/share/\.(cache|config)$",
        downloads="yarn (install|add|up|upgrade)",
        publishes="yarn (npm )?publish",
        registry_variables=_NPM_REGISTRY,
        hosts=("registry.yarnpkg.com", "registry.npmjs.org", "repo.yarnpkg.com"),
        proxy_variables={"YARN_HTTP_PROXY": _PROXY, "YARN_HTTPS_PROXY": _PROXY},
    ),
    "corepack": PackageManager(
        r"corepack(\.c?js)?",
        (
            Store(
                "corepack",
                ("$COREPACK_HOME", "$XDG_CACHE_HOME/node/corepack"),
                installed=("v1/*/*", "lastKnownGood.json"),
                is_read_by_builds=True,
            ),
        ),
        registry_variables=_NPM_REGISTRY,
    ),
    "Bun": PackageManager(
        "bun",
        (Store("bun", ("$BUN_INSTALL_CACHE_DIR", "~/.bun/install/cache")),),
        _NPMRC,
        downloads="bun (install|i|add|update)",
        publishes="bun publish",
        registry_variables=_NPM_REGISTRY,
    ),
    "cargo": PackageManager(
        "cargo",
        (Store("cargo", ("$CARGO_HOME", "~/.cargo"), ("registry", "git"), ("bin",), is_read_by_builds=True),),
        ("$CARGO_HOME/config.toml", "~/.cargo/config.toml", ".cargo/config.toml"),
        dispensable=r"/\.(package-cache(-mutate)?|global-cache(-journal)?)$",
        downloads="cargo (install|update|add)",
        publishes="cargo publish",
        registry_variables=r"CARGO_REGISTRIES_\w+_INDEX",
        pointer="config.json",
    ),
    "Go": PackageManager(
        "go",
        (
            Store("go", ("$GOPATH/pkg", "~/go/pkg"), ("mod", "sumdb"), is_read_by_builds=True),
            Store("go-modules", ("$GOMODCACHE",), is_read_by_builds=True),
            Store("go-build", ("$GOCACHE",), ()),
        ),
        ("$XDG_CONFIG_HOME/go/env",),
        dispensable=r"/\.config/go(/telemetry(/.*)?)?$",
        downloads="go (get|install|mod download)",
        registry_variables="GOPROXY",
        hosts=("proxy.golang.org", "sum.golang.org"),
    ),
    "Maven": PackageManager(
        r"mvnw?|org\.codehaus\.plexus\..*",
        (
            Store("maven", ("~/.m2",), ("repository", "wrapper"), ("wrapper/dists/*/*",), is_read_by_builds=True),
            Store("maven-repository", ("$localRepository",), is_read_by_builds=True),
        ),
        ("~/.m2/settings.xml", "~/.m2/toolchains.xml"),
        proxy_variables={"MAVEN_OPTS": f"{_JAVA_PROXY} -Daether.connector.http.useSystemProperties=true"},
    ),
    "Gradle": PackageManager(
        r"gradlew?|org\.gradle\..*",
        (
            Store(
                "gradle",
                ("$GRADLE_USER_HOME", "~/.gradle"),
                ("caches", "wrapper", "jdks"),
                ("wrapper/dists/*/*/*/", "wrapper/dists/*/*/*.ok", "jdks/*/"),
                is_read_by_builds=True,
            ),
        ),
        tuple(f"{home}/{name}" for home in ("$GRADLE_USER_HOME", "~/.gradle") for name in _GRADLE_SETTINGS),
        hosts=("repo.maven.apache.org", "plugins.gradle.org", "plugins-artifacts.gradle.org"),
        proxy_variables={"GRADLE_OPTS": _JAVA_PROXY},
    ),
    "RubyGems": PackageManager("gem", downloads="gem (install|update)", publishes="gem push"),
    "pre-commit": PackageManager(
        "pre-commit",
        (
            Store(
                "pre-commit",
                ("$PRE_COMMIT_HOME", "$XDG_CACHE_HOME/pre-commit"),
                installed=("repo*", "db.db"),
                is_read_by_builds=True,
                addresses="db.db",
            ),
        ),
    ),
    "Playwright": PackageManager(
        "playwright",
        (
            # Its MCP server keeps a browser's cookies beside the browsers.
            _installed("playwright", "$PLAYWRIGHT_BROWSERS_PATH", "$XDG_CACHE_HOME/ms-playwright", parts=("[cfw]*",)),
        ),
    ),
}


def any_of(column: str) -> str:
    """One regular expression for what a column of commands or paths says of all managers."""
    return "|".join(f"(?:{pattern})" for manager in MANAGERS.values() if (pattern := getattr(manager, column)))
