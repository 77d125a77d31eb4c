"""The settings and rules in force for a folder, given what the person has trusted."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from harness_tui import config
from harness_tui.errors import HarnessError
from harness_tui.protocol.data import Effect, Launch, Rule
from harness_tui.store import records

MCP_FILE = ".mcp.json"
_EFFECTS: tuple[Effect, ...] = ("deny", "ask", "allow")


class Project:
    """Reads the project's files once, so that what is trusted is exactly what was shown."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.files = {name: config.read_optional(Path(launch.folder, name)) for name in (config.PROJECT_FILE, MCP_FILE)}
        self._table = config.parse(self.files[config.PROJECT_FILE], str(Path(launch.folder, config.PROJECT_FILE)))
        self._digest = hashlib.sha256(repr(self.files).encode()).hexdigest()
        self.load()

    def load(self) -> None:
        self._user = config.user_table()
        self.trusted = records.load(records.Grants, self.launch.folder).trusted == self._digest
        safe = config.tightening(self._table, config.merge(self._user, {}, Launch("")))
        self.wants_trust = not self.trusted and (safe != self._table or bool(self.files[MCP_FILE].strip()))
        self._in_force = self._table if self.trusted else safe
        self.settings = config.merge(self._user, self._in_force, self.launch)

    def trust(self) -> None:
        grants = records.load(records.Grants, self.launch.folder)
        grants.trusted = self._digest
        records.save(grants, self.launch.folder)
        self.load()

    def shown(self) -> str:
        return "\n\n".join(
            f"# {name}\n{config.settings_text(data, name).strip()}" for name, data in self.files.items() if data
        )

    def rules(self, of_session: Sequence[Rule] = ()) -> list[Rule]:
        written = [
            Rule(effect, pattern, source)
            for effect in _EFFECTS
            for source, table in (("user settings", self._user), ("project settings", self._in_force))
            for pattern in table.get("rules", {}).get(effect, ())
        ]
        granted = records.load(records.Grants, self.launch.folder).allow
        return [*written, *(Rule("allow", pattern, "project") for pattern in granted), *of_session]

    def allow(self, patterns: tuple[str, ...]) -> None:
        grants = records.load(records.Grants, self.launch.folder)
        grants.allow = list(dict.fromkeys([*grants.allow, *patterns]))
        records.save(grants, self.launch.folder)

    def remove(self, rule: Rule) -> None:
        if rule.source == "project":
            grants = records.load(records.Grants, self.launch.folder)
            grants.allow = [pattern for pattern in grants.allow if pattern != rule.pattern]
            records.save(grants, self.launch.folder)
        elif rule.source == "user settings":
            kept = [p for p in config.user_table().get("rules", {}).get(rule.effect, ()) if p != rule.pattern]
            config.edit_user_file(rules={rule.effect: kept})
            self.load()
        else:
            raise HarnessError(f"That rule belongs to the project. Remove it from {config.PROJECT_FILE}.")
