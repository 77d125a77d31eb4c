"""Makes outside text safe to show and bounded in size."""

import re

_TERMINAL_CODE = re.compile(
    r"\x1b(?:\[[0-?]{0,64}[ -/]{0,8}[@-~]|[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]{0,8}[0-~])"
)
_INVISIBLE = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u061c\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff"
    "\U000e0000-\U000e001f]"
)
_SURROGATE = re.compile("[\ud800-\udfff]")


def _escape(match: re.Match[str]) -> str:
    code = ord(match[0])
    return f"\\x{code - 0xDC00:02x}" if 0xDC80 <= code <= 0xDCFF else match[0].encode("unicode_escape").decode()


def visible(text: str) -> str:
    """Spells out every character that a terminal would obey or hide, except tabs and line feeds."""
    return _INVISIBLE.sub(_escape, text)


def one_line(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def unescaped(name: str) -> str:
    """The file name that `one_line` would show this way."""
    simple = {"n": "\n", "t": "\t", "r": "\r"}

    def character(match: re.Match[str]) -> str:
        code = int(match[1][1:] or "0", 16)
        is_byte = match[1][0] == "x" and code >= 0x80
        return simple.get(match[1]) or chr(code + 0xDC00 if is_byte else code)

    return re.sub(r"\\([ntr]|x[0-9a-f]{2}|u[0-9a-c][0-9a-f]{3})", character, name)


def encodable(text: str) -> str:
    """Spells out lone surrogates, which UTF-8 cannot carry."""
    return text if text.isascii() else _SURROGATE.sub(_escape, text)


def clean_output(text: str) -> str:
    """A command's output without colours, and with only the last state of each progress bar."""
    text = _TERMINAL_CODE.sub("", text)
    if "\r" in text:
        text = "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in text.split("\n"))
    return visible(text)


def bounded(text: str, limit: int) -> str:
    """Cuts the middle out of a long text, and says how much was cut."""
    if len(text) <= limit:
        return text
    half = max(limit // 2, 1)
    return f"{text[:half]}\n[… {len(text) - 2 * half:,} characters cut …]\n{text[-half:]}"


def title_of(message: str) -> str:
    line = " ".join(message[:200].split())
    return line if len(line) <= 80 else f"{line[:79].rstrip()}…"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def size(number: int) -> str:
    if number < 1 << 10:
        return f"{number} B"
    return f"{number / (1 << 10):.0f} KB" if number < 1 << 20 else f"{number / (1 << 20):,.1f} MB"


def some(names: list[str], most: int = 3) -> str:
    """The first few names, and how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def parents(path: str) -> list[str]:
    """The folders above a relative path, outermost first."""
    return [path[:index] for index, character in enumerate(path) if character == "/"]


def split_lines(text: str) -> list[str]:
    """Lines as editors count them: `str.splitlines` would also break at form feeds."""
    lines = text.replace("\r\n", "\n").split("\n") if "\n" in text else text.split("\r")
    return lines[:-1] if not lines[-1] else lines


def without_braces(pattern: str) -> list[str]:
    """Expands the `{a,b}` lists in a glob."""
    patterns = [pattern]
    while len(patterns) < 200 and any(re.search(r"\{[^{}]*\}", p) for p in patterns):
        first = patterns.pop(0)
        if braces := re.search(r"\{([^{}]*)\}", first):
            patterns += [first[: braces.start()] + part + first[braces.end() :] for part in braces[1].split(",")]
        else:
            patterns.append(first)
    return patterns


def slug(title: str, most: int = 32) -> str:
    """The first words of a title, in a form that can name a branch."""
    words = "-".join(re.findall(r"[a-z0-9]+", title.lower()))
    return words if len(words) <= most else words[: most + 1].rpartition("-")[0]
