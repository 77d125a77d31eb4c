"""Writes shell completion scripts from the argument parsers, so that the two cannot drift apart."""

from argparse import ArgumentParser


def _flags(parser: ArgumentParser) -> dict[str, list[str]]:
    """Each long flag, with the values that it may take."""
    return {
        flag: list(action.choices or ())
        for action in parser._actions
        for flag in action.option_strings
        if flag.startswith("--")
    }


def script(shell: str, parsers: dict[str, ArgumentParser]) -> str:
    subcommands = " ".join(filter(None, parsers))
    values = {flag: choices for flag, choices in _flags(parsers[""]).items() if choices}
    values["--sandbox"] = ["local", "memory", "worktree"]
    if shell == "fish":
        lines = [f"complete -c harness-tui -n __fish_use_subcommand -a '{subcommands}'"]
        for name, parser in parsers.items():
            when = f"__fish_seen_subcommand_from {name}" if name else f"not __fish_seen_subcommand_from {subcommands}"
            for flag in _flags(parser):
                choices = f" -x -a '{' '.join(values[flag])}'" if flag in values else ""
                lines.append(f"complete -c harness-tui -n '{when}' -l {flag[2:]}{choices}")
        return "\n".join(lines)
    as_bash = [
        "(( $+functions[compdef] )) || { autoload -U compinit; compinit; }",
        "autoload -U bashcompinit; bashcompinit",
    ]
    lines = as_bash if shell == "zsh" else []
    lines += ["_harness_tui() {", "  local offered", '  case "${COMP_WORDS[1]}" in']
    lines += [f'    {name}) offered="{" ".join(_flags(parser))}";;' for name, parser in parsers.items() if name]
    lines += [f'    *) offered="{" ".join(_flags(parsers[""]))}";;', "  esac"]
    lines += [
        f'  [ "$COMP_CWORD" = 1 ] && offered="$offered {subcommands}"',
        '  case "${COMP_WORDS[COMP_CWORD-1]}" in',
    ]
    lines += [f'    {flag}) offered="{" ".join(choices)}";;' for flag, choices in values.items()]
    lines += ["    --resume|export) offered=$(harness-tui sessions 2>/dev/null | cut -d' ' -f1);;", "  esac"]
    lines += ['  COMPREPLY=($(compgen -W "$offered" -- "${COMP_WORDS[COMP_CWORD]}"))', "}"]
    return "\n".join([*lines, "complete -o dirnames -F _harness_tui harness-tui"])
