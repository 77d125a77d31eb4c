"""Settings: flags over the environment over the project's file over the user's."""

import os
import re
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

from harness_tui.encoding import decode
from harness_tui.errors import UsageError
from harness_tui.places import config_folder, write_private
from harness_tui.protocol.data import CALL_KINDS, MODES, RULE_KINDS, Effort, Launch, Mode

PROJECT_FILE = ".harness/config.toml"
MAX_BYTES = 1 << 20
Table = dict[str, Any]


class Rules(Struct, frozen=True):
    allow: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()


class Container(Struct, frozen=True):
    network: bool = False
    memory_mb: Annotated[int, Meta(ge=16)] = 2048
    cpus: Annotated[float, Meta(gt=0)] = 2.0
    lifetime_minutes: Annotated[float, Meta(gt=0)] = 240.0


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
    idle_minutes: Annotated[float, Meta(gt=0)] = 10.0
    kept_mb: Annotated[int, Meta(ge=1)] = 4096
    cache_mb: Annotated[int, Meta(ge=1)] = 8192
    check_command: str = ""
    pass_env: tuple[str, ...] = ()
    toolchains: tuple[str, ...] = ()
    theme: str = "harness"
    notify: bool = True
    keys: dict[str, str] = {}
    rules: Rules = Rules()
    container: Container = Container()


def user_file() -> Path:
    return config_folder() / "config.toml"


def nearest(word: str, choices: Iterable[str]) -> str:
    from rapidfuzz.distance import OSA

    return max(choices, key=lambda choice: (OSA.normalized_similarity(word, choice), len(choice) == len(word)))


def settings_text(data: bytes, name: str) -> str:
    """The text of a settings file, however its editor saved it."""
    text = decode(data.rstrip(b"\x1a"))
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
    if "mode" in table and table["mode"] not in MODES:
        raise UsageError(
            f"{name}: mode cannot be {table['mode']!r}. Did you mean {nearest(str(table['mode']), MODES)}?"
        )


def rule_advice(pattern: str) -> str:
    """How to mend a rule that can match nothing. Left alone, it would look like a guard and be none."""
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


def _check_rules(rules: Rules, name: str) -> None:
    for effect in Rules.__struct_fields__:
        for pattern in getattr(rules, effect):
            if advice := rule_advice(pattern):
                raise UsageError(f"{name}: rules.{effect} has `{pattern}`, which can match nothing. {advice}")


def parse(data: bytes, name: str) -> Table:
    if not data:
        return {}
    import tomllib

    try:
        table = tomllib.loads(settings_text(data, name))
        _check_keys(table, Settings, name)
        _check_rules(msgspec.convert(table, Settings).rules, name)
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{name}: {str(error).replace('$.', '')}. Fix that setting and start again.") from error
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


def project_table(folder: str) -> Table:
    path = Path(folder, PROJECT_FILE)
    return parse(read_optional(path), str(path))


def tightening(project: Table, user: Settings) -> Table:
    """The part of a project's settings that needs no trust."""
    safe: Table = {key: project[key] for key in ("version", "theme") if key in project}
    if "mode" in project and MODES.index(project["mode"]) <= MODES.index(user.mode):
        safe["mode"] = project["mode"]
    safe |= {key: project[key] for key in ("max_steps", "max_cost") if project.get(key, 1e99) <= getattr(user, key)}
    if "rules" in project:
        safe["rules"] = {effect: rules for effect, rules in project["rules"].items() if effect != "allow"}
    return safe


def merge(user: Table, project: Table, launch: Launch) -> Settings:
    """Rules add up across the two files; for everything else the nearer source wins."""
    table = user | project
    for key in ("keys", "container"):
        table[key] = user.get(key, {}) | project.get(key, {})
    table["rules"] = {
        effect: [rule for source in (user, project) for rule in source.get("rules", {}).get(effect, ())]
        for effect in Rules.__struct_fields__
    }
    env = os.environ.get
    overrides = {
        "model": launch.model or env("HARNESS_MODEL"),
        "base_url": launch.base_url or env("HARNESS_BASE_URL"),
        "sandbox": launch.sandbox or env("HARNESS_SANDBOX") or env("SANDBOX"),
        "mode": launch.mode,
    }
    return msgspec.convert(table | {key: value for key, value in overrides.items() if value}, Settings)


def edit_user_file(**values: object) -> None:
    """Set top-level keys, or with a dict the keys of a table, and keep the person's comments."""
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
