"""Reads, checks and merges settings: flags win over the environment, then the project's files, then the user's."""

import os
import re
import shlex
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
from msgspec import Meta, Struct

from harness_tui.encoding import decode
from harness_tui.errors import UsageError
from harness_tui.paths import is_address, own_config, own_path, write_private
from harness_tui.protocol.data import CALL_KINDS, MODES, RULE_KINDS, Effort, Launch, Mode

PROJECT_FILE = ".harness/config.toml"
MAX_BYTES = 1 << 20
Table = dict[str, Any]
HookEvent = Literal["before_tool", "after_tool", "turn_end", "waiting"]


class Rules(Struct, frozen=True):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class Container(Struct, frozen=True):
    network: bool = False
    memory_mb: Annotated[int, Meta(ge=16)] = 2048
    cpus: Annotated[float, Meta(gt=0)] = 2.0
    lifetime_minutes: Annotated[float, Meta(gt=0)] = 240.0


class Hook(Struct, frozen=True):
    event: HookEvent
    command: Annotated[str, Meta(min_length=1)]
    match: str = ""
    timeout: Annotated[float, Meta(gt=0)] = 60.0


class Settings(Struct, frozen=True):
    version: Annotated[int, Meta(ge=1, le=1)] = 1
    model: str = ""
    base_url: str = ""
    effort: Effort = "default"
    context_window: Annotated[int, Meta(ge=0)] = 0
    web_search: bool = False
    sandbox: str = "local"
    mode: Mode = "ask"
    previews: bool = True
    max_steps: Annotated[int, Meta(ge=1)] = 200
    max_cost: Annotated[float, Meta(gt=0)] = 10.0
    max_tasks: Annotated[int, Meta(ge=1)] = 8
    max_tasks_cost: Annotated[float, Meta(gt=0)] = 50.0
    idle_minutes: Annotated[float, Meta(gt=0)] = 10.0
    kept_mb: Annotated[int, Meta(ge=1)] = 4096
    cache_mb: Annotated[int, Meta(ge=1)] = 8192
    check_command: str = ""
    pass_env: tuple[str, ...] = ()
    toolchains: tuple[str, ...] = ()
    theme: str = "harness"
    notify: bool = True
    hooks: tuple[Hook, ...] = ()
    keys: dict[str, str] = {}
    rules: Rules = Rules()
    container: Container = Container()


def user_file() -> Path:
    return own_path(f"{own_config()}/config.toml")


def nearest(word: str, choices: Iterable[str]) -> str:
    from rapidfuzz.distance import OSA

    return max(choices, key=lambda choice: (OSA.normalized_similarity(word, choice), len(choice) == len(word)))


def settings_text(data: bytes, name: str) -> str:
    """The text of a settings file, however its editor saved it."""
    text = decode(data.removesuffix(b"\x1a"))
    if text is None or len(data) > MAX_BYTES:
        raise UsageError(f"{name} is not a text file under 1 MB. Fix or remove it.")
    return re.sub(r"\r+\n?", "\n", text)


def _check_keys(table: Table, kind: type[Struct], name: str, prefix: str = "") -> None:
    fields = {field.name: field.type for field in msgspec.structs.fields(kind)}
    for key, value in table.items():
        if key not in fields:
            raise UsageError(f"{name}: unknown setting {prefix}{key}. Did you mean {prefix}{nearest(key, fields)}?")
        if fields[key] in (Rules, Container) and isinstance(value, dict):
            _check_keys(value, fields[key], name, f"{key}.")
        if key == "hooks":
            _check_hooks(value, name)
    if (mode := table.get("mode", "ask")) not in MODES:
        raise UsageError(f"{name}: mode cannot be {mode!r}. Did you mean {nearest(str(mode), MODES)}?")


def _check_hooks(hooks: object, name: str) -> None:
    if not isinstance(hooks, list):
        raise UsageError(f"{name}: start each hook with [[hooks]], in double brackets.")
    for hook in (hook for hook in hooks if isinstance(hook, dict)):
        _check_keys(hook, Hook, name, "hooks.")
        if (event := hook.get("event")) not in (*get_args(HookEvent), None):
            raise UsageError(f"{name}: a hook's event is one of {', '.join(get_args(HookEvent))}, not {event!r}.")
        if hook.get("match") and event in ("turn_end", "waiting"):
            raise UsageError(f"{name}: a {event} hook has no tool to match. Remove its match.")


def rule_advice(pattern: str) -> str:
    """How to fix a rule that can match nothing, or "" for a good rule. A bad rule would give false protection."""
    if pattern.startswith("kind:") and pattern not in CALL_KINDS:
        return f"Did you mean `{nearest(pattern, CALL_KINDS)}`?"
    if pattern.startswith("net:") and "/" in pattern:
        return "Name only the host, as in `net:example.com` or `net:127.0.0.1:5432`."
    if found := re.match(r"([A-Za-z]+):(?!\*$)(.*)", pattern, re.DOTALL):
        return "" if found[1] in RULE_KINDS else f"Did you mean `{nearest(found[1].lower(), RULE_KINDS)}:{found[2]}`?"
    if re.fullmatch(r"[A-Z]\w*\(.*\)", pattern):
        return "Write a command such as `git push *`, or `file:GLOB`, `fetch:HOST` or `mcp:SERVER.TOOL`."
    try:
        shlex.split(pattern)
    except ValueError:
        return "Close its quotes."
    return ""


def parse(data: bytes, name: str) -> Table:
    if not data:
        return {}
    import tomllib

    try:
        table = tomllib.loads(settings_text(data, name))
        _check_keys(table, Settings, name)
        rules = msgspec.convert(table, Settings).rules
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name}: {str(error).replace('$.', '')}. Fix that setting and start again.") from error
    for effect, patterns in msgspec.structs.asdict(rules).items():
        for pattern in patterns:
            if advice := rule_advice(pattern):
                raise UsageError(f"{name}: rules.{effect} has `{pattern}`, which can match nothing. {advice}")
    return table


def read_optional(path: Path) -> bytes:
    try:
        if not path.is_file():
            return b""
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UsageError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error


def user_table() -> Table:
    return parse(read_optional(user_file()), str(user_file()))


def project_folders(folder: str) -> list[Path]:
    """The folders from the repository's root down to `folder`. A repository at the home folder does not count."""
    folders = [Path(folder), *Path(folder).parents]
    depth = next((depth for depth, above in enumerate(folders) if os.path.exists(above / ".git")), 0)
    return folders[:1] if Path.home().resolve().is_relative_to(folders[depth]) else folders[depth::-1]


def all_tables(folder: str) -> list[Table]:
    """The person's settings and then the project's, trusted or not. Another machine reads its project's itself."""
    folders = [] if is_address(folder) else project_folders(folder)
    paths = [user_file(), *(above / PROJECT_FILE for above in folders)]
    return [parse(read_optional(path), str(path)) for path in paths]


def for_screen(launch: Launch) -> Settings:
    """The settings without any project setting that needs trust."""
    user, *of_project = all_tables(launch.folder)
    tables = [user]
    for table in of_project:
        tables.append(tightening(table, merge(tables, Launch(""))))
    return merge(tables, launch)


def tightening(table: Table, so_far: Settings) -> Table:
    """The part of a settings file that needs no trust."""
    safe: Table = {key: table[key] for key in ("version", "theme") if key in table}
    if "mode" in table and MODES.index(table["mode"]) <= MODES.index(so_far.mode):
        safe["mode"] = table["mode"]
    limits = ("max_steps", "max_cost", "max_tasks", "max_tasks_cost", "web_search")
    safe |= {key: table[key] for key in limits if key in table and table[key] <= getattr(so_far, key)}
    if "rules" in table:
        safe["rules"] = {effect: rules for effect, rules in table["rules"].items() if effect != "allow" or not rules}
    return safe


def merge(tables: Sequence[Table], launch: Launch) -> Settings:
    """A later table wins. Rules and hooks are left out, because they add up and each remembers its file."""
    table = {key: value for source in tables for key, value in source.items() if key not in ("rules", "hooks")}
    for key in ("keys", "container"):
        table[key] = {name: value for source in tables for name, value in source.get(key, {}).items()}
    env = os.environ.get
    overrides = {
        "model": launch.model or env("HARNESS_MODEL"),
        "base_url": launch.base_url or env("HARNESS_BASE_URL"),
        "sandbox": launch.sandbox or env("HARNESS_SANDBOX") or env("SANDBOX"),
        "mode": launch.mode,
    }
    return msgspec.convert(table | {key: value for key, value in overrides.items() if value}, Settings)


def edit_user_file(**values: object) -> None:
    """Sets top-level keys, or with a dict the keys of a table, and preserves the person's comments."""
    import tomlkit

    path = user_file().resolve()
    document = tomlkit.parse(settings_text(read_optional(path), str(path)))
    for key, value in values.items():
        if isinstance(value, dict):
            document.setdefault(key, {}).update(value)
        elif value == "":
            document.pop(key, None)
        else:
            document[key] = value
    path.parent.mkdir(parents=True, exist_ok=True)
    write_private(path, tomlkit.dumps(document).encode())
