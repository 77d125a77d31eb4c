"""The shell scripts behind each operation. They use only what GNU and BusyBox both have."""

import errno
import posixpath
import re
import stat
from collections.abc import Iterable, Mapping, Sequence
from shlex import join, quote

from harness_tui.files import MAX_ENTRIES, MAX_LINKS, NOWHERE, Query, Stat
from harness_tui.fs import disk, ignore
from harness_tui.git.ignore_rules import ALWAYS, MAX_RULES
from harness_tui.policy.paths import FIND_SECRETS
from harness_tui.policy.shell.words import literal_pattern

# A script that fails for a known reason exits with 100 plus that reason's place in this list.
ERRORS = (errno.ENOENT, errno.EISDIR, errno.EACCES, errno.ENOTDIR, errno.EINVAL)
_MISSING, _IS_FOLDER, _DENIED, _NOT_FOLDER, _SPECIAL = range(100, 100 + len(ERRORS))
OFTEN_MARKED = sorted(ALWAYS - {".git"})
_PRUNE = "\\( " + " -o ".join(f"-name {name}" for name in ALWAYS) + " \\) -prune"
# No path that find prints holds `//`, so this format parts names that hold line feeds.
_STAT = "stat -c '//%h %Z %f %s %Y %i %y %z//%n'"
_HEADER = re.compile(
    r"(?P<links>\d{1,20}) (?P<changed>-?\d{1,20}) (?P<stamp>(?P<mode>[0-9a-f]{1,8}) (?P<size>\d{1,20}) "
    r"(?P<modified>-?\d{1,20}) (?P<inode>\d{1,20}) "
    r"[^.]*(?:\.(?P<modified_part>\d{9}))?[^.]*(?:\.(?P<changed_part>\d{9}))?.*)"
)
OPEN_FOR_WRITING = "ls -l /proc/[0-9]*/fd 2>/dev/null | sed -n 's|^l.w[^/]* -> /|/|p'"

HELLO = """printf '%s\\0' "$(pwd -P)" "$HOME" "$(umask)" "$(command -v bash || echo sh)" "$(command -v setsid)"
for tool in base64 md5sum find stat tar readlink; do command -v $tool >/dev/null || printf '%s ' $tool; done"""

# As `disk.resolve`. $2 lists the links that are being followed. GNU's readlink -f never returns from `a -> a/b`.
_RESOLVE = f"""set -f; IFS=/ LC_ALL=C
walk() {{
  case $1 in /*) p=;; esac
  for n in $1; do
    here=$p/$n
    [ $links -le {MAX_LINKS} ] && [ ${{#here}} -lt 4096 ] || return 1
    case $n in ''|.) continue;; ..) p=${{p%/*}}; continue;; esac
    case $2 in *"/$here//"*) p=$here; continue;; esac
    if [ -L "$here" ]; then
      links=$((links+1)) t=$(readlink "$here"; echo x)
      walk "${{t%?x}}" "$2/$here//" || return 1
    else p=$here
    fi
  done
}}
resolve() {{ links=0; walk "$1" "" || p={NOWHERE}; printf '%s\\0' "${{p:-/}}"; }}"""

# The files that start with a byte order mark, and those that hold any byte beyond ASCII.
_MARKED = r"""each head -v -c 2 | grep -a -B1 -E "^($(printf '\377\376|\376\377|\357\273'))" |
  sed -n 's/^==> \(.*\) <==$/\1/p' """
_ACCENTED = r"""each grep -slI -e "$(printf '[\200-\377]')" """
_END_TREE = """below() { for c in $(cat /proc/$1/task/*/children 2>/dev/null); do echo $c; below $c; done; }"""


def resolve(paths: Sequence[str]) -> str:
    return f'{_RESOLVE}\nfor path in {join(paths)}; do resolve "$path"; done'


def expand(patterns: Iterable[str]) -> str:
    words = " ".join("".join(c if c in "*?[]!-" else quote(c) for c in pattern) for pattern in patterns)
    return f'for f in {words}; do if [ -e "$f" ] || [ -L "$f" ]; then printf "%s\\0" "$f"; fi; done'


def look(paths: Sequence[str]) -> str:
    return f"date +%s; {_STAT} -- {join(paths)} 2>/dev/null; :"


def look_inside(folders: Sequence[str]) -> str:
    tops = join(posixpath.join(".", folder).removesuffix("/.") for folder in folders)
    return f"date +%s; find {tops} -maxdepth 1 -exec {_STAT} {{}} + 2>/dev/null; :"


def look_below(folders: Sequence[str], most: int) -> str:
    """The first entries of whole trees, except inside folders that need a look for a mark first."""
    tops = join(posixpath.join(".", folder) for folder in folders)
    pruned = " -o ".join(f"-name {name}" for name in OFTEN_MARKED)
    found = f"find {tops} -mindepth 1 -exec {_STAT} {{}} + \\( {pruned} \\) -prune 2>/dev/null"
    return f"date +%s; {found} | head -n {most}"


def secrets_below(folders: Sequence[str]) -> str:
    return f"{_find_in(folders)} -maxdepth 4 {_PRUNE} -o -type f {FIND_SECRETS} -print0 2>/dev/null; :"


def _find_in(folders: Sequence[str]) -> str:
    return "find " + join(f"./{folder}" for folder in folders)


def parse_stats(output: str) -> dict[str, Stat]:
    now, *records = output.removesuffix("\n").split("\n//")
    found = {}
    for record in records:
        header, _, name = record.partition("//")
        if fields := _HEADER.fullmatch(header):
            kind = disk.kind_of(mode := int(fields["mode"], 16))
            fresh = not now.isdecimal() or int(now[:20]) - int(fields["modified"]) in (0, 1)
            modified = int(fields["modified"]) * 10**9 + int(fields["modified_part"] or 0)
            changed = int(fields["changed"]) * 10**9 + int(fields["changed_part"] or 0)
            numbers = modified, changed, int(fields["inode"]), int(fields["links"])
            permissions = 0 if kind == "link" else stat.S_IMODE(mode)
            path = name.removeprefix("./")
            found[path] = Stat(kind, permissions, int(fields["size"]), fields["stamp"], fresh, *numbers)
    return found


def _exists(path: str) -> str:
    parent = quote(posixpath.dirname(path))
    return f'p={quote(path)}; [ -e "$p" ] || {{ [ -f {parent} ] && exit {_NOT_FOLDER}; exit {_MISSING}; }}'


def read(path: str, limit: int, offset: int) -> str:
    return f"""{_exists(path)}
[ -d "$p" ] && exit {_IS_FOLDER}; [ -f "$p" ] || exit {_SPECIAL}; [ -r "$p" ] || exit {_DENIED}
stat -L -c %s "$p"; tail -c +{offset + 1} "$p" 2>/dev/null | head -c {limit}"""


def rules(folders: Iterable[str]) -> str:
    """Prints two fields for each folder: the ignore files that git reads, and its .ignore."""
    steps = [
        f'rules() {{ for f; do [ -f "$f" ] && head -c {MAX_RULES} "$f"; echo; done 2>/dev/null | tr -d "\\000"; }}'
    ]
    for folder in folders:
        for names in (ignore.git_files(folder), [".ignore"]):
            steps.append(f'rules {join(f"./{posixpath.join(folder, name)}" for name in names)}; printf "\\0"')
    return "\n".join(steps)


def list_folder(path: str, above: Iterable[str]) -> str:
    return f"""{_exists(path)}
[ -d "$p" ] || exit {_NOT_FOLDER}; [ -r "$p" ] || exit {_DENIED}
{rules(above)}
cd "$p" && for f in * .[!.]* ..?*; do
  if [ -d "$f" ]; then printf 'd%s\\0' "$f"; elif [ -e "$f" ] || [ -L "$f" ]; then printf 'f%s\\0' "$f"; fi
done"""


def list_tree(start: str, names: Iterable[str], pruned: Iterable[str], known_sum: str, watched: Sequence[str]) -> str:
    """Prints checksums of the watched files and of the entries, and then the entries unless both are known."""
    tests = [f"-name {quote(name)}" for name in sorted(names) or [""]]
    tests += ["-path " + quote(literal_pattern(f"./{path}")) for path in pruned]
    top, prune = quote(posixpath.join(".", start) if start else "."), f"\\( {' -o '.join(tests)} \\) -prune"
    return f"""found=$(find {top} -mindepth 1 -exec {_STAT} {{}} + {prune} 2>/dev/null | head -n {MAX_ENTRIES})
sum="$({_STAT} -- {join(watched)} 2>/dev/null | md5sum)$(printf %s "$found" | md5sum)"
echo "$sum"; date +%s; [ "$sum" = {quote(known_sum)} ] || printf '%s\\n' "$found"
"""


def fingerprint(folders: Sequence[str]) -> str:
    return f"find {join(folders)} -maxdepth 1 -exec {_STAT} {{}} + 2>/dev/null | md5sum"


def grep(query: Query, files: Sequence[str], columns: int) -> str:
    """Prints the files whose encoding may hide a match, a NUL, and then the matches."""
    # `$` also has to match before the CR of a CRLF.
    perl = re.sub(r"\\.|\[\^?\]?[^\]]*\]|(\$)", lambda piece: "\r?$" if piece[1] else piece[0], query.pattern)
    classes = {"d": "[0-9]", "D": "[^0-9]", "t": "\t"}
    extended = re.sub(r"\\(.)", lambda escape: classes.get(escape[1], escape[0]), perl).replace("(?:", "(")
    flags = "-i" if query.ignore_case or extended.startswith("(?i)") else ""
    chosen = f"set -- -F {quote(query.pattern)}"
    if not query.literal:
        plain = quote(extended.removeprefix("(?i)"))
        chosen = f"if echo x | grep -qP x 2>/dev/null; then set -- -P {quote(perl)}; else set -- -E {plain}; fi"
    accented = "" if query.pattern.isascii() else _ACCENTED
    return f"""export LC_ALL=C; {chosen}
echo x | grep "$1" -e "$2" >/dev/null; [ $? -le 1 ] || exit 2
each() {{ printf '%s\\0' {join(files)} | xargs -0 "$@" -- 2>/dev/null; }}
{_MARKED}
{accented}
printf '\\0'; each grep -snHI {flags} "$1" -e "$2" | head -n {query.limit} | cut -b -{columns}"""


def without_profile(shell: str) -> str:
    """Under sshd, bash reads .bashrc even for a command, and that may print or change the folder."""
    return f"{quote(shell)} --norc" if shell.endswith("bash") else quote(shell)


def run(job: str, command: str, env: Mapping[str, str], shell: str, setsid: str, timeout: float | None) -> str:
    """The far side enforces the time limit too, in case the connection drops."""
    alarm = f"( (sleep {int(timeout) + 5}; kill -9 0) >/dev/null 2>&1 & ); " if timeout and setsid else ""
    inner = f'echo $$ > "$1"; _command=$(cat "$1.sh"); rm -f "$1.sh"; shift; {alarm}eval "unset _command; $_command"'
    start = f"{without_profile(shell)} -c {quote(inner)} {posixpath.basename(shell)}"
    return f"""j={quote(job)}; (umask 077; set -C; printf %s {quote(command)} > "$j.sh" && : > "$j") || exit 126
export {join(f"{name}={value}" for name, value in env.items())}
exec 3>&2 2>/dev/null; (exec {setsid} {start} "$j" 2>&3 3>&- 4<&-)
s=$?; kill -9 "-$(cat "$j")" 2>/dev/null; rm -f "$j"; exit $s"""


def tethered(job: str, script: str, grace: float) -> str:
    """Ends the job some seconds after the channel closes. The watcher must be gone before the next script is sent."""
    return f"""(read -r _ <&4; sleep {int(grace)}; {end(job)}) >/dev/null 2>&1 &
w=$!; ({script}); s=$?; {{ kill -9 $w; wait $w; }} 2>/dev/null; exit $s"""


def end(job: str) -> str:
    return f"""{_END_TREE}
j={quote(job)}; [ -s "$j" ] || sleep 1; p=$(cat "$j") && [ -n "$p" ] && kill -9 "$p" "-$p" $(below "$p"); :"""
