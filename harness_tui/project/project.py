"""The settings, rules and hooks in force for a folder, given what the person has trusted."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from harness_tui import config
from harness_tui.errors import HarnessError
from harness_tui.project import settings_files
from harness_tui.project.settings_files import SettingsFile
from harness_tui.protocol.data import Effect, Launch, Rule
from harness_tui.store import user_state

_EFFECTS: tuple[Effect, ...] = ("deny", "ask", "allow")
_USER = "user settings"


class PlacedHook(NamedTuple):
    hook: config.Hook
    folder: str  # Where the hook runs.


class Project:
    """Reads the project's files once, so that what is trusted is exactly what was shown."""

    def __init__(self, launch: Launch) -> None:
        self.launch = launch
        self.files = list(settings_files.find(launch.folder))
        self.load()

    def load(self) -> None:
        self.user = config.user_table()
        self.waiting: list[SettingsFile] = []  # The files that the person has yet to trust.
        self.in_force: dict[str, config.Table] = {}  # By path, the part of each file that applies.
        self._rules = _rules_in(self.user, _USER, "")
        self.hooks = _hooks_in(self.user, self.launch.folder)
        tables = [self.user]
        for file in self.files:
            table = config.tightening(file.table, config.merge(tables, Launch("")))
            if self._is_trusted(file):
                table = file.table
            elif table != file.table or file.lists_servers:
                self.waiting.append(file)
            self.in_force[file.path] = table
            # The person's settings for this program win over their settings for another agent.
            tables.insert(len(tables) if file.folder else 0, table)
            source = "project settings" if file.path == config.PROJECT_FILE else file.path
            self._rules += _rules_in(table, source, file.base, file.is_claudes)
            self.hooks += _hooks_in(table, file.folder)
        self.settings = config.merge(tables, self.launch)

    def _is_trusted(self, file: SettingsFile) -> bool:
        grants = user_state.load(user_state.Grants, file.folder)
        if file.name in settings_files.OURS and grants.trusted:
            return grants.trusted == settings_files.combined_digest(self.files, file.folder)
        return grants.files.get(file.name) == file.digest

    def trust(self) -> None:
        trusted = [file for file in self.files if file in self.waiting or self._is_trusted(file)]
        for file in trusted:
            grants = user_state.load(user_state.Grants, file.folder)
            grants.trusted, grants.files[file.name] = "", file.digest
            user_state.save(grants, file.folder)
        self.load()

    @property
    def problems(self) -> list[str]:
        """Shown at every start, since a rule that the person counts on may be off."""
        return [f"Nothing in {file.path} applies: {file.problem}." for file in self.files if file.problem]

    def shown(self) -> str:
        return "\n\n".join(
            f"# {file.path}\n{config.settings_text(file.content, file.path).strip()}" for file in self.waiting
        )

    def rules(self, of_session: Sequence[Rule] = ()) -> list[Rule]:
        written = sorted(self._rules, key=lambda rule: _EFFECTS.index(rule.effect))
        granted = user_state.load(user_state.Grants, self.launch.folder).allow
        return [*written, *(Rule("allow", pattern, "project") for pattern in granted), *of_session]

    def allow(self, patterns: tuple[str, ...]) -> None:
        grants = user_state.load(user_state.Grants, self.launch.folder)
        grants.allow = list(dict.fromkeys([*grants.allow, *patterns]))
        user_state.save(grants, self.launch.folder)

    def remove(self, rule: Rule) -> None:
        if rule.source == "project":
            grants = user_state.load(user_state.Grants, self.launch.folder)
            grants.allow = [pattern for pattern in grants.allow if pattern != rule.pattern]
            user_state.save(grants, self.launch.folder)
        elif rule.source == _USER:
            others = [p for p in config.user_table().get("rules", {}).get(rule.effect, ()) if p != rule.pattern]
            config.edit_user_file(rules={rule.effect: others})
            self.load()
        else:
            path = config.PROJECT_FILE if rule.source == "project settings" else rule.source
            raise HarnessError(f"That rule is written in {path}. Remove it there, and start a new session.")


def _rules_in(table: config.Table, source: str, base: str, is_gitignore: bool = False) -> list[Rule]:
    written = table.get("rules", {})
    return [
        Rule(effect, pattern, source, base, is_gitignore) for effect in _EFFECTS for pattern in written.get(effect, ())
    ]


def _hooks_in(table: config.Table, folder: str) -> list[PlacedHook]:
    return [PlacedHook(msgspec.convert(hook, config.Hook), folder) for hook in table.get("hooks", ())]
