"""Reads the options at the start of what follows /task."""

import re

_OPTION = re.compile(r"""--([a-z-]+)(?:=|\s+)(?:'([^']*)'|"([^"]*)"|([^\s'"]\S*))\s*""")


def split(text: str) -> tuple[dict[str, str], str]:
    """Returns the options by name, and the prompt."""
    options = {}
    while found := _OPTION.match(text):
        options[found[1]], text = found[2] or found[3] or found[4] or "", text[found.end() :]
    return options, text
