"""Tells whether a script for sed, awk or jq only reads its input and prints."""

import re

# Some seds let a bracket hide the delimiter and some do not, so a bracket that holds one is never accepted.
_REGEX = r"(?:\\.|\[\^?+\]?+(?:\[:[a-z]+:\]|[^\]\[\n{d}])*+\]|[^\\\[\n{d}])*+"
_ADDRESS = rf"(?:\d+(?:~\d+)?|\$|/{_REGEX.format(d='/')}/[IM]*)"
_SUBSTITUTE = "|".join(
    rf"s{d}{_REGEX.format(d=d)}{d}(?:\\.|[^\\\n{d}])*{d}[gpiImM\d]*" for d in map(re.escape, "/|#,@:!%")
)
_SED_STEP = re.compile(
    rf"[\s;]*+(?:{_ADDRESS}(?: *, *(?:{_ADDRESS}|[+~]\d+))?)? *+!? *+"
    rf"(?:\{{|(?:[}}pPdDnNgGhHxzF=]|[lqQ] ?\d*|{_SUBSTITUTE}) *(?=[;}}\n]|$))[\s;]*"
)
_AWK_RISKS = re.compile(r"system|getline|ARGV|ARGC|ENVIRON|SYMTAB|@|\\\n|(?<!\|)\|(?!\|)")


def sed_only_prints(script: str) -> bool:
    position = 0
    while position < len(script):
        if len(script) > 10_000 or not (step := _SED_STEP.match(script, position)):
            return False
        position = step.end()
    return True


def awk_only_prints(script: str) -> bool:
    """`>` redirects only after `print`, so one that comes before the first `print` is a comparison."""
    return not _AWK_RISKS.search(script) and ">" not in script.partition("print")[2]


def jq_only_prints(script: str) -> bool:
    return not re.search(r"\b(import|include|env)\b|\$ENV", script)


ONLY_PRINTS = {"sed": sed_only_prints, "awk": awk_only_prints, "jq": jq_only_prints}
