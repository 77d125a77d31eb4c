"""`harness-tui completion`: writes a shell's completion script from the tables of arguments.

shtab cannot do this, because it has no way to offer both folders and subcommands as the first word.
"""

from harness_tui.cli.arguments import MODES, SUBCOMMANDS, WITHOUT_SUBCOMMAND


def script(shell: str) -> str:
    subcommands = " ".join(SUBCOMMANDS)
    tables = {"": WITHOUT_SUBCOMMAND} | {name: table for name, (_, table) in SUBCOMMANDS.items()}
    flags = {name: ["--help", *(one.name for one in table if one.name[0] == "-")] for name, table in tables.items()}
    values = {"--mode": MODES, "--sandbox": ("local", "memory", "worktree"), "completion": ("bash", "zsh", "fish")}
    if shell == "fish":
        lines = [f"complete -c harness-tui -n __fish_use_subcommand -a '{subcommands}'"]
        for name in flags:
            when = f"__fish_seen_subcommand_from {name}" if name else f"not __fish_seen_subcommand_from {subcommands}"
            for flag in flags[name]:
                choices = f" -x -a '{' '.join(values[flag])}'" if flag in values else ""
                lines.append(f"complete -c harness-tui -n '{when}' -l {flag[2:]}{choices}")
        return "\n".join(lines)
    as_bash = [
        "(( $+functions[compdef] )) || { autoload -U compinit; compinit; }",
        "autoload -U bashcompinit; bashcompinit",
    ]
    lines = as_bash if shell == "zsh" else []
    lines += ["_harness_tui() {", "  local offered", '  case "${COMP_WORDS[1]}" in']
    lines += [f'    {name}) offered="{" ".join(flags[name])}";;' for name in SUBCOMMANDS]
    lines += [f'    *) offered="{" ".join(flags[""])}";;', "  esac"]
    lines += [
        f'  [ "$COMP_CWORD" = 1 ] && offered="$offered {subcommands}"',
        "  local word=${COMP_WORDS[COMP_CWORD]} last=${COMP_WORDS[COMP_CWORD-1]}",
        '  [ "$last" = = ] && last=${COMP_WORDS[COMP_CWORD-2]}; [ "$word" = = ] && word=',  # Bash splits --mode=ask.
        '  case "$last" in',
    ]
    lines += [f'    {flag}) offered="{" ".join(choices)}";;' for flag, choices in values.items()]
    lines += ["    --resume|export|apply) offered=$(harness-tui sessions 2>/dev/null | cut -d' ' -f1);;", "  esac"]
    lines += ['  COMPREPLY=($(compgen -W "$offered" -- "$word"))', "}"]
    return "\n".join([*lines, "complete -o dirnames -F _harness_tui harness-tui"])
