"""Configures a confined git so that it neither prints a hidden file nor records a mask as a change."""

import contextlib
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path

from harness_tui.confinement.hidden.masks import Mask, Staged
from harness_tui.confinement.limits import ConfinementError
from harness_tui.confinement.scratch import temporary_folder
from harness_tui.fs.disk import small_file
from harness_tui.git import discovery
from harness_tui.git.command import GitError, LocalGit
from harness_tui.policy import git_attributes
from harness_tui.policy.file_rules import FileRules
from harness_tui.policy.paths import inside, is_secret
from harness_tui.policy.shell.words import literal_pattern

PLACE = "/.harness-tui"  # Where a command with mounts of its own finds the settings.
SETTINGS = "masks.gitconfig"
FILTER = "git --no-replace-objects --no-pager cat-file blob"  # Its output goes only to the git that started it.


def _clean_filter(versions: Sequence[Staged]) -> str:
    """A clean filter that gives git the staged version in place of a mask, so that git sees no change.

    Other repositories may have a file at the same path. Each is known by its folder's name, which a copy has too.
    """
    cases = (f"*/{shlex.quote(os.path.basename(one.repository))}) exec {FILTER} {one.name};;" for one in versions)
    script = f"case $(pwd -P) in {' '.join(cases)} esac; cat"
    return '"{}"'.format(script.replace("%", "%%").replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n"))


class GitMasks:
    def __init__(self, place: str) -> None:
        self._place = place

    @cached_property
    def _own_attributes(self) -> bytes:
        """The person's attributes file, which ours replaces. A repository may name only a plain file inside it."""
        path = os.path.join(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/attributes")
        with contextlib.suppress(GitError):
            setting = LocalGit(self._place).run("config", "--show-scope", "--path", "-z", "core.attributesFile")
            scope, named, _ = setting.split("\0")
            found = discovery.find_repository(self._place)
            path = os.path.realpath(os.path.join(root := found.root if found else self._place, named))
            if scope in ("local", "worktree") and (not inside(root, path) or is_secret(path)):
                return b""
        return small_file(path) or b""

    @contextlib.contextmanager
    def made(
        self, rules: FileRules, repositories: Sequence[str], masks: Mapping[str, Mask], within: Path, is_mounted: bool
    ) -> Iterator[str]:
        """Yields a temporary folder that holds SETTINGS."""
        attributes = [git_attributes.for_hidden(rules, repositories)]
        filters = []
        by_path: dict[str, list[Staged]] = {}
        for staged in (mask.staged for mask in masks.values() if mask.staged):
            by_path.setdefault(staged.path, []).append(staged)
        for number, (path, versions) in enumerate(by_path.items()):
            attributes.append(git_attributes.line(f"/{literal_pattern(path)}", f"filter=mask-{number}"))
            filters.append(f'[filter "mask-{number}"]\nclean = {_clean_filter(versions)}')
        with temporary_folder(within) as folder:
            core = f'[core]\nattributesFile = "{PLACE if is_mounted else folder}/attributes"'
            try:
                Path(folder, "attributes").write_bytes(self._own_attributes + os.fsencode("\n".join(["", *attributes])))
                Path(folder, SETTINGS).write_bytes(os.fsencode("\n".join([core, *filters, ""])))
            except OSError as error:
                raise ConfinementError(f"git's history could not be hidden ({error.strerror})") from error
            yield folder
