"""Tables of what programs do. A command with a flag that is missing from its row needs approval."""

from typing import Literal, NamedTuple

from harness_tui.policy import package_managers
from harness_tui.policy.shell.flags import Flags

# With "pattern" the first operand is a pattern or script, unless a flag gave one.
Operands = Literal["files", "text", "pattern"]


class ReadOnlyProgram(NamedTuple):
    flags: Flags
    operands: Operands = "files"
    most: int | None = None  # One more operand would be something to write.
    follows: str = ""  # Flags that make the program follow links while it walks a folder.


def _reads(
    short: str = "",
    long: str = "",
    operands: Operands = "files",
    most: int | None = None,
    follows: str = "",
    **syntax: bool,
) -> ReadOnlyProgram:
    return ReadOnlyProgram(Flags(short, long, **syntax), operands, most, follows)


_COLOUR = "color? colour? "
_GREP = _reads(
    "EFGPe:f<iywxcLlm:oqsbHhnTZzA:B:C:aIrRUv",
    _COLOUR + "extended-regexp fixed-strings basic-regexp perl-regexp regexp: file< ignore-case word-regexp "
    "line-regexp count files-with-matches files-without-match max-count: only-matching quiet silent no-messages "
    "byte-offset with-filename no-filename line-number null null-data after-context: before-context: context: "
    "text binary-files: recursive dereference-recursive invert-match include: exclude: exclude-dir: "
    "line-buffered no-group-separator group-separator:",
    operands="pattern",
    follows="-R --dereference-recursive",
    numeric=True,
)
_SUM = _reads("bta:", "binary text tag")
_ENDS = _reads("c:n:qvz", "bytes: lines: quiet silent verbose zero-terminated", numeric=True)

READERS: dict[str, ReadOnlyProgram] = {
    "basename": _reads("as:z", operands="text"),
    "cat": _reads("AbeEnstTuv", "show-all number number-nonblank show-ends squeeze-blank show-tabs"),
    "cd": _reads(most=1),
    "cksum": _reads(),
    "cmp": _reads("bi:ln:s", "silent quiet verbose"),
    "column": _reads("ts:c:xo:"),
    "comm": _reads("123z"),
    "cut": _reads("b:c:d:f:nsz", "bytes: characters: delimiter: fields: complement output-delimiter:"),
    "date": _reads("uRI?d:", "utc date:", operands="text", most=0),
    "df": _reads("hHkTiPl"),
    "diff": _reads(
        "qscC:uU:yW:rNaiwbBEZtTpx:",
        _COLOUR + "brief unified? context? side-by-side recursive new-file text ignore-case ignore-all-space "
        "ignore-space-change ignore-blank-lines exclude: strip-trailing-cr suppress-common-lines label:",
        follows="-r --recursive",
    ),
    "dirname": _reads("z", operands="text"),
    "du": _reads("abchkmsSxd:", "all bytes total human-readable summarize max-depth: exclude: apparent-size"),
    "egrep": _GREP,
    "expand": _reads("it:"),
    "fgrep": _GREP,
    "file": _reads("bhiLk", "brief mime mime-type mime-encoding"),
    "fold": _reads("bsw:"),
    "grep": _GREP,
    "head": _ENDS,
    "hexdump": _reads("bcCdovxn:s:"),
    "id": _reads("ugGnr", operands="text"),
    "jq": _reads(
        "rcjaSenRsCM", "raw-output compact-output sort-keys slurp null-input raw-input tab indent:", operands="pattern"
    ),
    "ls": _reads(
        "1aAbBcCdfFgGhHiI:klLmnNopqQrRsStuUvw:xX",
        _COLOUR + "all almost-all directory classify human-readable inode recursive reverse size sort: time: "
        "time-style: full-time group-directories-first ignore: hide: format:",
        follows="-L",
    ),
    "md5sum": _SUM,
    "nl": _reads("b:d:f:h:i:l:n:ps:v:w:", "body-numbering: number-format: number-width: number-separator:"),
    "nproc": _reads("", "all", operands="text"),
    "od": _reads("A:j:N:t:vw?abcdfilosx"),
    "paste": _reads("d:sz"),
    "pwd": _reads("LP", operands="text"),
    "readlink": _reads("femnqsvz"),
    "realpath": _reads("emLPqsz"),
    "rev": _reads(),
    "rg": _reads(
        "e:f<iSsFwxvclnNHIoqA:B:C:m:M:g:t:T:UPua0.pr:Ld:",
        _COLOUR + "regexp: ignore-case smart-case case-sensitive fixed-strings word-regexp line-regexp count "
        "invert-match count-matches files files-with-matches files-without-match line-number no-line-number "
        "with-filename no-filename only-matching quiet after-context: before-context: context: max-count: "
        "max-columns: max-depth: glob: iglob: type: type-not: multiline pcre2 hidden no-ignore no-ignore-vcs text "
        "null heading no-heading column vimgrep json stats sort: replace: trim follow no-messages",
        operands="pattern",
        follows="-L --follow",
    ),
    "sed": _reads("ne:Ersuz", "quiet silent expression: regexp-extended separate null-data posix", operands="pattern"),
    "awk": _reads("F:v:", operands="pattern"),
    "seq": _reads("f:s:w", operands="text", numeric=True),
    "sha1sum": _SUM,
    "sha256sum": _SUM,
    "sha512sum": _SUM,
    "shasum": _SUM,
    "sleep": _reads(operands="text"),
    "sort": _reads(
        "bdfgiMhnRrVcCk:st:uz", "numeric-sort reverse unique key: field-separator: ignore-case version-sort"
    ),
    "stat": _reads("Lc:ft", "format: printf: terse dereference"),
    "strings": _reads("an:t:", numeric=True),
    "tac": _reads("brs:"),
    "tail": _ENDS,
    "test": _reads("edfrwxsLhnz"),
    "tr": _reads("cCdst", "delete squeeze-repeats complement", operands="text"),
    "tree": _reads("adfiFL:I:P:hspugDCn", "dirsfirst noreport gitignore prune charset: filelimit:", getopt=False),
    "type": _reads("atpP", operands="text"),
    "uname": _reads("asnrvmpio", operands="text"),
    "uniq": _reads("cdDf:is:uw:z", "count repeated unique ignore-case", most=1),
    "wc": _reads("cmlLw", "bytes chars lines words max-line-length"),
    "which": _reads("a", operands="text"),
    "whoami": _reads(operands="text"),
    "xxd": _reads("bc:g:l:ps:u", most=1, getopt=False),
}
# These read nothing and write nothing, whatever their arguments turn out to be.
HARMLESS = {"echo", "true", "false", ":"}
HARMLESS_VARIABLES = {"LC_ALL", "LC_CTYPE", "LC_COLLATE", "LANG", "TZ", "NO_COLOR", "COLUMNS"}
DEVICES = {"/dev/null", "/dev/stdin", "/dev/stdout", "/dev/stderr", "-"}

# How many words follow each of find's tests and printing actions.
FIND = dict.fromkeys(
    "( ) ! , -a -and -o -or -not -print -print0 -ls -prune -quit -empty -readable -writable -executable -true "  # noqa: SIM905
    "-false -depth -xdev -mount -daystart -nouser -nogroup".split(),
    0,
) | dict.fromkeys(
    "-name -iname -path -ipath -wholename -iwholename -regex -iregex -regextype -lname -type -xtype -maxdepth "  # noqa: SIM905
    "-mindepth -size -mtime -mmin -atime -amin -ctime -cmin -newer -newermt -perm -user -group -links -printf".split(),
    1,
)

_GIT_DIFF = (
    _COLOUR + "no-color stat? shortstat numstat summary name-only name-status cached staged patch no-patch raw "
    "unified? word-diff? color-words? ignore-all-space ignore-space-change ignore-blank-lines diff-filter: check "
    "no-ext-diff no-textconv no-renames find-renames? exit-code quiet relative? minimal patience histogram "
    "function-context merge-base no-prefix "
)
_GIT_LOG = Flags(
    "pn:S:G:L:swbU?M?C?iEPzWmc",
    _GIT_DIFF + "oneline graph decorate? no-decorate all branches? tags? remotes? format? pretty? abbrev-commit "
    "abbrev? author: committer: grep: since: until: after: before: max-count: skip: follow reverse merges no-merges "
    "first-parent date: parents left-right count topo-order date-order regexp-ignore-case full-history",
    numeric=True,
)
GIT: dict[str, ReadOnlyProgram] = {
    "blame": _reads("L:wslepnM?C?", "porcelain line-porcelain date: show-email"),
    "branch": _reads("arv", _COLOUR + "all remotes verbose list show-current contains: merged? sort:", most=0),
    "cat-file": _reads("ptse"),
    "check-ignore": _reads("vqn", "verbose"),
    "describe": _reads("", "tags always long abbrev? all exact-match contains"),
    "diff": _reads("puwbU?M?C?RzWS:G:", _GIT_DIFF),
    "grep": _reads(
        "niwvlLcEFPhHIe:A:B:C:pWoq",
        _COLOUR + "line-number ignore-case cached count name-only untracked",
        operands="pattern",
    ),
    "log": ReadOnlyProgram(_GIT_LOG),
    "ls-files": _reads("cdmoiskutz", "cached deleted modified others ignored stage exclude-standard eol"),
    "ls-tree": _reads("rdtlz", "name-only full-tree long"),
    "merge-base": _reads("a", "is-ancestor all"),
    "remote": _reads("v", "verbose", most=0),
    "rev-list": ReadOnlyProgram(_GIT_LOG),
    "rev-parse": _reads("q", "abbrev-ref? short? verify show-toplevel git-dir is-inside-work-tree show-prefix"),
    "shortlog": _reads("sne", "summary numbered email all no-merges since:"),
    "show": ReadOnlyProgram(_GIT_LOG),
    "stash list": _reads(most=0),
    "stash show": _reads("pu", _GIT_DIFF + "include-untracked"),
    "status": _reads("sbvu?z", "short branch porcelain? long untracked-files? ignored? show-stash"),
    "tag": _reads("ln?", "list sort: contains: points-at:", most=0),
}

# Programs that run the rest of their arguments: their flags that take a value, and how many operands come first.
WRAPPERS: dict[str, tuple[Flags, int]] = {
    "command": (Flags(), 0),
    "env": (Flags("u:C:", "unset: chdir:"), 0),
    "nice": (Flags("n:", "adjustment:"), 0),
    "time": (Flags("f:o:", "format: output:"), 0),
    "timeout": (Flags("s:k:", "signal: kill-after:"), 1),
    "xargs": (Flags("a:d:E:I:L:n:P:s:", "arg-file: delimiter: max-args: max-chars: max-procs:"), 0),
    "sudo": (Flags("C:D:g:p:R:r:T:t:U:u:", "chdir: group: prompt: user:"), 0),
    "doas": (Flags("C:u:"), 0),
    "exec": (Flags("a:"), 0),
    "nohup": (Flags(), 0),
    "setsid": (Flags(), 0),
    "stdbuf": (Flags("i:o:e:", "input: output: error:"), 0),
    "builtin": (Flags(), 0),
}
# The wrappers that add no effect of their own, as long as they use only these flags.
TRANSPARENT = {
    "command": Flags(),
    "env": Flags(),
    "nice": Flags("n:"),
    "time": Flags("p"),
    "timeout": Flags("s:k:", "signal: kill-after: foreground preserve-status"),
}
GIT_OWN_FLAGS = Flags("C:c:", "git-dir: work-tree: namespace: config-env:")
SHELLS = {"bash", "sh", "zsh", "dash"}

EFFECTS = {
    "rm": "deletes files",
    "rmdir": "deletes folders",
    "unlink": "deletes files",
    "mv": "moves files",
    "cp": "copies files",
    "ln": "makes links",
    "mkdir": "makes folders",
    "touch": "creates or touches files",
    "chmod": "changes permissions",
    "chown": "changes owners",
    "tee": "writes files",
    "truncate": "cuts files short",
    "dd": "writes files",
    "patch": "edits files",
    "tar": "may write files",
    "sed -i": "edits files",
    "sed --in-place": "edits files",
    "sort -o": "writes a file",
    "find -delete": "deletes files",
    "git --output": "writes a file",
    "git -c": "can make git run a program",
    "sudo": "runs as another user",
    "curl": "uses the network",
    "wget": "uses the network",
}
RUNS_CODE = (
    r"python[\d.]*|pytest|tox|nox|uv|node|npm|npx|pnpm|yarn|bun|deno|make|just|cargo|go|ruby|perl|mvn|gradle|.*/.*"
)
# Besides those in `test_runners`, the commands whose "always" rule may end in `*`.
WIDE_RULES = {"mkdir", "git add", "git commit"}
_FORMATTERS = ("ruff", "black", "isort", "prettier", "eslint")
ALSO_COVERS = {f"{name} *": "It covers runs that rewrite files too." for name in _FORMATTERS}
ALSO_COVERS["git commit *"] = "It covers --amend and --no-verify too."
ALSO_COVERS["kind:online-read"] = "It covers git pull too, whose merge then runs confined."

# Matched against the start of a command's words, joined by spaces.
_GIT = r"git (-\S+ \S+ )*"
_COMMITS = rf"{_GIT}(commit|merge|rebase|pull|cherry-pick|revert|am)"
_USES_PROXY = rf"(curl|wget|nc|{package_managers.any_of('downloads')})\b"
_NEEDS_CREDENTIALS = (
    r"(ssh|scp|sftp|rsync|ping|gh|docker|podman|kubectl|helm|aws|gcloud|az|brew)( |$)"
    rf"|{_GIT}(clone|fetch|pull|push|ls-remote|submodule update)\b"
    rf"|({package_managers.any_of('publishes')})\b"
)
# A command can signal its own processes, which it names by `%1` or a variable.
_NEEDS_PRIVILEGE = (
    r"(sudo|doas|su|apt|apt-get|dnf|yum|apk|pacman|systemctl|mount|umount|pkill|killall)( |$)"
    r"|kill(?!( -\w+)* \"?(%|\$[!\w{]))( |$)"
)
BEYOND_A_PREVIEW = {
    rf"{_USES_PROXY}|npx\b|{_NEEDS_CREDENTIALS}": "needs the network",
    _NEEDS_PRIVILEGE: "needs access to the host",
}
BEYOND_CONFINEMENT = {
    _NEEDS_CREDENTIALS: "needs the network, or your credentials",
    _NEEDS_PRIVILEGE: "needs access to the host",
    rf"{_GIT}(gc|prune|repack|maintenance|reflog (expire|delete))( |$)": "drops what undo may need",
    rf"{_COMMITS}(?= (\S+ )*(-S\w*|--gpg-sign\S*)( |$))"
    rf"|{_GIT}tag(?= (\S+ )*(-s|-u|--sign)( |$))": "signs, which needs your keys",
}
BEYOND_OFFLINE_CONFINEMENT = {
    rf"(?!.* --(offline|no-index)\b)({_USES_PROXY})": "needs the network, which is closed to confined commands here"
}
SIGNED_BY = {
    "commit.gpgsign": rf"{_COMMITS}(?! (\S+ )*--(no-gpg-sign|abort))( |$)",
    "tag.gpgsign": rf"{_GIT}tag (?!-[dln]|--list)",
}
STAGES_ALL = (
    rf"{_GIT}(add (\S+ )*(-A|--all|-u|--update|\.)( |$)|commit (\S+ )*(-[b-ln-z]*a\w*|--all)( |$)"
    r"|stash( push| save| -|$))"
)
STAGES_NAMED = rf"{_GIT}(add|commit) "
READS_WORK_TREE = rf"{_GIT}(status|diff|grep|add|commit|stash|switch|checkout|restore|reset|merge|rebase|pull)( |$)"
REWRITES_WORK_TREE = rf"{_GIT}(checkout|restore|reset)( |$)"
NEEDS_TERMINAL = (
    r"(sudo|doas|su|passwd|ssh|vi|vim|nvim|nano|emacs|less|top|htop|tmux|gh auth login)( |$)"
    r"|git (rebase|add|checkout|reset) (\S+ )*(-i|-p|--interactive|--patch)\b"
)

# These programs' first operands name tasks, such as `build`, even if a folder has the same name.
TASK_RUNNERS = frozenset(
    "npm npx pnpm yarn bun deno turbo nx next vite astro cargo go make just task rake mise gradle gradlew mvn mvnw "  # noqa: SIM905
    "dotnet swift flutter mix bazel docker podman uv poetry hatch pdm tox nox".split()
)
