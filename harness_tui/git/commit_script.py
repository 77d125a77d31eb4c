"""Builds the shell scripts of a commit, which work in a temporary folder inside git's own."""

import os
import shlex
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from harness_tui.git.command import printing
from harness_tui.git.repository import Blob, Repository, index_info

_PREPARE = """find {git} -maxdepth 1 -name 'harness-commit-*' -mtime +0 -exec rm -rf {{}} +
set -e; mkdir "$work"; [ ! -f {git}/index ] || cp -p {git}/index "$work/index"
export GIT_INDEX_FILE="$work/index"; git read-tree --reset {head}
{steps}
git write-tree > "$work/tree"; cat "$work/tree\""""
# After an interrupt the script waits until no hook holds the FIFO, since a hook may have stashed the person's edits.
# After the commit, the person's index gets what was committed, and then what they had staged beside that.
_COMMIT = """echo $$ > "$work/group"; alive=$(mktemp -d); trap 'rm -rf "$work" "$alive"' EXIT
[ "$(git rev-parse -q --verify HEAD || echo {head})" = {head} ] || {{ echo 'HEAD has moved. Commit again.'; exit 1; }}
mkfifo "$alive/fifo" || exit; cat "$alive/fifo" & trap 'wait $!' INT
(set -e; export GIT_INDEX_FILE="$work/index"; . "$work/commits") 9> "$alive/fifo"; code=$?
made=$(tail -n 1 {made} 2>/dev/null); [ -n "$made" ] || exit $code
git diff-tree -r --raw --no-renames {head} $made | sed 's/^:[0-7]* \\([0-7]*\\) [0-9a-f]* \\([0-9a-f]*\\) ./\\1 \\2/' \\
| git update-index --index-info && . "$work/staged" \\
|| echo 'The commit was made, but the index still has the old files. `git reset` brings it up to date.'
echo "Committed $(git rev-list --oneline -1 $made --)"; exit $code"""
_FROM_FILE = 'git commit -q -F "$work/message"'


class IndexEntry(NamedTuple):
    path: str
    mode: str
    data: bytes
    has_filter: bool


class NewCommit(NamedTuple):
    entries: Mapping[str, Blob | None]  # From the repository's root.
    whole: Sequence[str] = ()  # Working files to commit as they are, from the workspace.
    message: str = ""
    original: str = ""  # A commit whose message and author it takes.


def adding(paths: Sequence[str]) -> str:
    names = b"".join(os.fsencode(path) + b"\0" for path in paths)
    return f"{printing(names)} | git update-index --add --remove --replace -z --stdin"


def _writing(name: str, data: bytes) -> str:
    return f'{printing(data)} > "$work/{name}"'


def _writing_message(message: str) -> str:
    return _writing("message", message.encode(errors="replace"))


class CommitScript:
    def __init__(self, repo: Repository, made: str = "") -> None:
        """The file `made` gets a line for each commit. HEAD cannot tell, since the person may commit during a hook."""
        made = shlex.quote(made) if made else '"$work/made"'
        self._note_commit = f"git rev-parse HEAD >> {made}"
        self._repo = repo
        self._place = f"work={shlex.quote(f'{repo.git_folder}/harness-commit-{os.urandom(4).hex()}')}"
        self.commit = f"{self._place}\n{_COMMIT.format(head=repo.head, made=made)}"
        self.interrupt = f'{self._place}; kill -s INT -- "-$(cat "$work/group")"'

    def prepare(
        self, message: str, whole: Sequence[str], parts: Sequence[IndexEntry], staged: Sequence[IndexEntry]
    ) -> str:
        """A script that builds the commit's index, and prints its tree."""
        steps = [
            _writing_message(message),
            adding(whole),
            *(self._check_filter(entry.path) for entry in parts if entry.has_filter),
            *map(self._set, parts),
        ]
        return self._preparing(steps, f"{_FROM_FILE}\n{self._note_commit}", "".join(map(self._stage_again, staged)))

    def prepare_series(
        self, commits: Sequence[NewCommit], staged: Mapping[str, Blob | None], flags: Mapping[str, str]
    ) -> str:
        """Each commit sets only its own entries, so that what a hook did to the commit before it stays.

        `flags` are options of `git update-index` that the person's index has for these paths from the workspace.
        """

        def setting(entries: Mapping[str, Blob | None]) -> str:
            return f"{printing(index_info(entries, len(self._repo.head)))} | git update-index -z --index-info"

        lines = []
        for entries, whole, message, original in commits:
            commit = f"git commit -q --allow-empty -C {original}" if original else _FROM_FILE
            lines += [setting(entries), adding(whole), _writing_message(message), commit, self._note_commit]
        flagging = (shlex.join(["git", "update-index", flag, "--", path]) for path, flag in flags.items())
        return self._preparing([], "\n".join(lines), "\n".join([f'[ "$code" != 0 ] || {setting(staged)}', *flagging]))

    def _preparing(self, steps: list[str], commits: str, staged: str) -> str:
        steps = [*steps, _writing("commits", os.fsencode(commits)), _writing("staged", os.fsencode(staged))]
        script = _PREPARE.format(git=shlex.quote(self._repo.git_folder), head=self._repo.head, steps="\n".join(steps))
        return f'{self._place}; ({script}); code=$?; [ $code = 0 ] || rm -rf "$work"; exit $code'

    def _set(self, entry: IndexEntry) -> str:
        name = shlex.quote(self._repo.prefix + entry.path)
        line = f"""printf '{entry.mode} %s\\t%s\\0' "$id" {name}"""
        # Without a filter the bytes are stored as they are, so that the file keeps the line ends that it has in git.
        store = "git hash-object -w --stdin" + (f" --path={shlex.quote(entry.path)}" if entry.has_filter else "")
        return f"id=$({printing(entry.data)} | {store}); {line} | git update-index -z --index-info"

    def _check_filter(self, path: str) -> str:
        """The lines outside the chosen hunks are filtered already, so the filter must leave them alone."""
        old = shlex.quote(f"{self._repo.head}:./{path}")
        again = f"git cat-file blob {old} | git hash-object --stdin --path={shlex.quote(path)}"
        refusal = shlex.quote(f"the filter of {path} works only on the whole file. Tick all of its hunks")
        return f'[ "$({again})" = "$(git rev-parse {old})" ] || {{ echo {refusal} >&2; exit 1; }}'

    def _stage_again(self, entry: IndexEntry) -> str:
        """Skips a file that a hook has changed, since staging the old bytes would reverse the hook's change."""
        pathspec = shlex.quote(f":(literal){entry.path}")
        is_as_ticked = f'git diff-tree -r --quiet "$(cat "$work/tree")" HEAD -- {pathspec}'
        return f"if {is_as_ticked}; then {self._set(entry)}; fi\n"
