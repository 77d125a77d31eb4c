"""Reads one shell word the way bash does: quotes, escapes, globs and braces."""

import re
from typing import NamedTuple

_PIECE = re.compile(r"""'([^']*)'|"((?:[^"\\]|\\.)*)"|\\(.)|([^'"\\]+)""", re.DOTALL)
_EXPANDS = re.compile(r"`|\$[\w{(\[@*#?$!-]")
_BRACES = re.compile(r"\{([\w./+*-]*(?:,[\w./+*-]*)+)\}")


class Word(NamedTuple):
    text: str  # Without quotes. An unknown word stays as it was written.
    pattern: str = ""  # Set if the shell expands the word as a glob.
    unknown: bool = False  # The value only exists when the command runs.

    @property
    def brief(self) -> str:
        start = self.text.partition("\n")[0][:60]
        return start if start == self.text else f"{start}…"


def literal_pattern(text: str) -> str:
    return re.sub(r"([*?[])", r"[\1]", text)


def read_word(raw: str) -> list[Word]:
    """The words that `raw` becomes: more than one if it holds a brace list."""
    if not set(raw) & set("'\"\\$") and (braces := _BRACES.search(raw)) and raw.count("{") == 1:
        options = (raw[: braces.start()] + option + raw[braces.end() :] for option in braces[1].split(","))
        return [word for option in options if option for word in read_word(option)]
    unknown = [Word(raw, unknown=True)]
    text, pattern, bare, position = "", "", "", 0
    while position < len(raw):
        if not (piece := _PIECE.match(raw, position)):
            return unknown
        single, double, escaped, plain = piece.groups()
        position = piece.end()
        if plain is not None:
            if _EXPANDS.search(plain) or (plain.endswith("$") and position < len(raw)):
                return unknown
            text, pattern, bare = text + plain, pattern + plain, bare + plain
            continue
        if double is not None:
            if _EXPANDS.search(re.sub(r"\\.", lambda m: "" if m[0] == "\\\n" else " ", double, flags=re.DOTALL)):
                return unknown
            value = re.sub(r'\\([$`"\\])|\\\n', lambda m: m[1] or "", double)
        else:
            value = single if single is not None else escaped.strip("\n")
        text, pattern, bare = text + value, pattern + literal_pattern(value), bare + "_"
    in_braces = bare.partition("{")[2].rpartition("}")[0]
    if "," in in_braces or ".." in in_braces or re.search(r"[\s;&|<>()]", bare):
        return unknown
    if text.startswith("~") and not bare.startswith("~"):
        text, pattern = f"./{text}", f"./{pattern}"
    is_glob = bool(re.search(r"[*?]", bare)) or "]" in bare.partition("[")[2]
    # Python's glob reads classes and `[^…]` differently from bash, so it could miss what they match.
    if is_glob and re.search(r"\[[\^:]|\[[^\]\[]*_|\[\[", bare):
        return unknown
    return [Word(text, pattern if is_glob else "")]
